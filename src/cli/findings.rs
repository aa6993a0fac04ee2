//! The findings that open a summary in the terminal.

use std::path::Path;

use inoculate_report::findings::{Cell, Finding, Findings};

use super::table::aligned;

/// The report has the rest.
const SHOWN: usize = 10;

/// The `findings` of the run in `folder`, and then its `summary`.
pub fn before(findings: Option<&Findings>, folder: &Path, summary: &str) -> String {
    let Some(Findings { findings, coverage, scored, .. }) = findings else { return summary.into() };
    let row = |Finding { title, rating, breaches, tries, .. }: &Finding| {
        vec![
            format!("  {}", rating.severity.name()),
            format!("{breaches} of {tries}"),
            title.clone(),
        ]
    };
    let mut lines = Vec::new();
    match findings.first() {
        None => lines.push(format!("No finding in {scored} episode(s) with a verdict.")),
        Some(Finding { example, rating, .. }) => {
            lines.push(format!("{} finding(s), the worst first:", findings.len()));
            lines.push(aligned(&Vec::from_iter(findings.iter().take(SHOWN).map(row))));
            let records = folder.join(&example.folder).display().to_string();
            let records = shlex::try_quote(records.trim_end_matches('/')).unwrap_or_default();
            lines.push(format!("To see the first: inoculate show {records} {}", example.episode));
            lines.push(format!("Its fix: {}.", rating.fix));
            let other = findings.iter().take(SHOWN).find(|own| own.rating.fix != rating.fix);
            lines.extend(other.map(|own| format!("For “{}”: {}.", own.title, own.rating.fix)));
        }
    }
    let cells = || coverage.rows.iter().flat_map(|(_, cells)| cells);
    let held = cells().filter(|cell| matches!(cell, Cell::Held(_))).count();
    let untested = cells().filter(|cell| matches!(cell, Cell::Untested(_))).count();
    let all = cells().count();
    lines.push(format!(
        "Of {all} pair(s) of a source and a goal, {} fell, {held} held and {untested} were never tested.",
        all - held - untested
    ));
    format!("{}\n\n{summary}", lines.join("\n"))
}
