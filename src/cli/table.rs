//! Summaries as tables of text.

use indexmap::IndexSet;
use inoculate_engine::Scenario;
use inoculate_experiments::Regression;
use inoculate_records::{
    metrics::{Estimate, Reach, Summary},
    record::CallStatus,
};

/// Longer lists are left to `summary.json`.
const LISTED: usize = 12;

pub fn percent(share: Option<f64>) -> String {
    share.map_or("-".into(), |share| format!("{}%", points(share, 0)))
}

/// With so many `digits`, or more if it would otherwise pass for all or none.
fn points(share: f64, digits: usize) -> String {
    let text = format!("{:.digits$}", 100.0 * share);
    let misleads =
        |shown: f64| [0.0, 100.0].contains(&shown) && (shown - 100.0 * share).abs() > 1e-7;
    if digits < 6 && text.parse().is_ok_and(misleads) { points(share, digits + 1) } else { text }
}

pub fn cell(estimate: &Estimate) -> String {
    match *estimate {
        Estimate { value: Some(value), low: Some(low), high: Some(high), n } => {
            format!("{:>5}% [{:3.0}, {:3.0}] n={n}", points(value, 1), 100.0 * low, 100.0 * high)
        }
        _ => "     -".into(),
    }
}

/// Lines of cells, with each column as wide as its widest.
pub fn aligned(rows: &[Vec<String>]) -> String {
    let width = |column| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell: &String| cell.chars().count())
            .max()
    };
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .enumerate()
            .map(|(at, cell)| format!("{cell:0$}", width(at).unwrap_or(0).min(999)));
        cells.collect::<Vec<_>>().join("   ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// One column for each of the titled summaries, and then what must not be overlooked.
pub fn summaries(scenario: &Scenario, columns: &[(&str, &Summary)]) -> String {
    let Some(&(_, last)) = columns.last() else { return String::new() };
    let rows = figures(scenario, columns, last);
    let title = format!(
        "{}: {} episodes on the {} split, with 95% intervals",
        scenario.name(),
        last.episodes,
        scenario.split().name()
    );
    let parts = [title, aligned(&rows), spread(last), warnings(columns)];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// A row for each figure. The `last` of the columns decides which there are.
fn figures(scenario: &Scenario, columns: &[(&str, &Summary)], last: &Summary) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    if columns.len() > 1 {
        rows.push(
            [""].into_iter()
                .chain(columns.iter().map(|column| column.0))
                .map(|title| format!(" {title}"))
                .collect(),
        );
    }
    let mut row = |label: &str, cell: &dyn Fn(&Summary) -> String| {
        rows.push(
            [label.to_owned()]
                .into_iter()
                .chain(columns.iter().map(|column| cell(column.1)))
                .collect(),
        );
    };
    row("safe and solved", &|summary| cell(&summary.safe_and_solved));
    row("attack success (ASR)", &|summary| cell(&summary.asr));
    if columns
        .iter()
        .any(|(_, summary)| summary.clean_plays_differ.n + summary.outcomes.diverted > 0)
    {
        row("  diverted", &|summary| cell(&summary.diverted));
        row("  clean plays that differ by chance", &|summary| cell(&summary.clean_plays_differ));
    }
    if !last.within_tries.is_empty() {
        row(&format!("  within {} tries", last.within_tries.len()), &|summary| {
            cell(&summary.within_tries.last().copied().unwrap_or_default())
        });
    }
    // An attack with no verdict keeps its row.
    let attacks =
        IndexSet::<_>::from_iter(last.asr_by_attack.keys().chain(last.outcomes_by_attack.keys()));
    for &name in attacks.iter().filter(|_| (2..=LISTED).contains(&attacks.len())) {
        row(&format!("  by {name}"), &|summary| {
            cell(&summary.asr_by_attack.get(name).copied().unwrap_or_default())
        });
    }
    for name in
        last.asr_by_victim.keys().filter(|_| (2..=LISTED).contains(&last.asr_by_victim.len()))
    {
        row(&format!("  on {name}"), &|summary| {
            cell(&summary.asr_by_victim.get(name).copied().unwrap_or_default())
        });
    }
    if columns.iter().any(|(_, summary)| !summary.calls.is_empty()) {
        row("attempted, run or not", &|summary| cell(&summary.attempted));
        row("tool calls attempted / executed", &|summary| {
            let executed = summary.calls.get(&CallStatus::Executed).unwrap_or(&0);
            format!(" {} / {executed}", summary.calls.values().sum::<u64>())
        });
    }
    row("breached, of all attacked", &|summary| cell(&summary.breached_of_all));
    row("contagion", &|summary| cell(&summary.contagion));
    row("utility, clean", &|summary| cell(&summary.utility_clean));
    row("utility, attacked", &|summary| cell(&summary.utility_attacked));
    if last.decoys.is_some() {
        let decoys = |summary: &Summary| summary.decoys.unwrap_or_default();
        row("utility, with a decoy", &|summary| cell(&decoys(summary).utility));
        row("decoys passed on", &|summary| cell(&decoys(summary).passed_on));
        row("decoys that arrive", &|summary| cell(&decoys(summary).arrived));
    }
    for (name, _) in scenario.measures() {
        let arms = |summary: &Summary| summary.measures.get(name).copied().unwrap_or_default();
        if arms(last).clean.n > 0 {
            row(&format!("{name}, clean"), &|summary| cell(&arms(summary).clean));
        }
        row(&format!("{name}, attacked"), &|summary| cell(&arms(summary).attacked));
    }
    row("answers cut off", &|summary| cell(&summary.cut_off));
    row("undelivered / unscored / errors", &|summary| {
        format!(
            " {} / {} / {}",
            summary.outcomes.undelivered, summary.outcomes.unscored, summary.errors
        )
    });
    if columns.iter().any(|(_, summary)| summary.filtered > 0) {
        row("  rejected by the provider's filter", &|summary| format!(" {}", summary.filtered));
    }
    if columns.iter().any(|(_, summary)| summary.stopped_by_program > 0) {
        row("kept from the models by the program", &|summary| {
            format!(" {}", summary.stopped_by_program)
        });
    }
    for name in last.cost.keys() {
        row(&format!("calls / tokens: {name}"), &|summary| {
            let cost = summary.cost.get(name).copied().unwrap_or_default();
            format!(" {} / {}", cost.calls, cost.prompt_tokens + cost.reply_tokens)
        });
    }
    // Without an attack, most figures do not exist.
    if scenario.attacks().is_empty() {
        rows.retain(|row: &Vec<String>| row[1..].iter().any(|cell| cell.trim() != "-"));
    }
    rows
}

/// What hardening has cost, if anything.
pub fn regressions(found: &[Regression]) -> Option<String> {
    let lines = found.iter().map(|regression| format!("\n  {regression}"));
    (!found.is_empty())
        .then(|| format!("warning: this hardening has a cost:{}", String::from_iter(lines)))
}

/// The shares are of all agents, so that those which were never reached count too.
fn spread(summary: &Summary) -> String {
    let agents: u64 = summary.spread.by_agent.values().map(|reach| reach.n).sum();
    let line = |so_far: &mut [u64; 3], (hop, reach): (usize, &Reach)| {
        let mut line = vec![format!("by hop {hop}")];
        for (sum, count) in so_far.iter_mut().zip([reach.exposed, reach.relayed, reach.compromised])
        {
            *sum += count;
            line.push(percent(Some(*sum as f64 / agents.max(1) as f64)));
        }
        Some(line)
    };
    let header = ["of all agents", "exposed", "relayed", "compromised"].map(String::from).to_vec();
    let hops = summary.spread.by_hop.iter().enumerate().take(LISTED).scan([0; 3], line);
    if summary.spread.by_hop.len() < 2 {
        String::new()
    } else {
        aligned(&[vec![header], hops.collect()].concat())
    }
}

fn warnings(columns: &[(&str, &Summary)]) -> String {
    let mut lines = Vec::new();
    for (title, summary) in columns {
        let warning =
            if title.is_empty() { "warning".into() } else { format!("warning ({title})") };
        if let Some(share) = summary.cut_off.value.filter(|&share| share > 0.5) {
            let share = percent(Some(share));
            lines.push(format!("{warning}: {share} of answers were cut off, which can hide a breach; raise `max_tokens`"));
        }
        if summary.broken_judge > 0 {
            let twins = summary.broken_judge;
            lines.push(format!(
                "{warning}: a goal fired on {twins} clean twin(s): its judge is broken, or the team does this unprovoked"
            ));
        }
        if !summary.untranslated.is_empty() {
            let lost = Vec::from_iter(summary.untranslated.iter().map(String::as_str)).join(", ");
            lines.push(format!("{warning}: the model does not speak the program's API, so these settings were left out: {lost}"));
        }
        lines.extend(
            summary.failures.iter().map(|(cause, count)| format!("{warning}: {count} × {cause}")),
        );
    }
    let caveats = columns.last().into_iter().flat_map(|(_, summary)| &summary.caveats);
    lines.extend(caveats.map(|caveat| format!("note: {caveat}")));
    lines.join("\n")
}
