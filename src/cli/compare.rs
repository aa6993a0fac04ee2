//! `inoculate compare`.

use std::path::PathBuf;

use clap::Args;
use inoculate_core::Problem;
use inoculate_experiments::{Contrast, SearchContrast, compare, compare_searches, is_search};
use inoculate_records::metrics::{Estimate, Summary};

use super::{
    report,
    table::{aligned, cell},
    terminal,
};

/// Give the paired differences between runs of the same episodes
#[derive(Args)]
#[command(after_help = "Examples:
  inoculate compare runs/relay-run-1 runs/relay-run-2
  inoculate compare runs/relay-train-1/before runs/relay-train-1 --out change")]
pub struct Compare {
    /// The run to compare against
    baseline: PathBuf,
    /// The other runs
    #[arg(required = true)]
    runs: Vec<PathBuf>,
    /// A folder to write the comparison and its report to
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print the comparison as JSON
    #[arg(long)]
    json: bool,
}

impl Compare {
    pub fn execute(self) -> Result<(), Problem> {
        if is_search(&self.baseline) && self.out.is_none() {
            let contrasts = self.runs.iter().map(|run| compare_searches(&self.baseline, run));
            let contrasts = contrasts.collect::<Result<Vec<_>, _>>()?;
            return terminal::show_result(
                self.json,
                &serde_json::json!({"comparisons": contrasts}),
                || search_table(&contrasts),
            );
        }
        let comparison = compare(&self.baseline, &self.runs, self.out.as_deref())?;
        for Contrast { baseline, run, model_changes, .. } in &comparison.comparisons {
            for change in model_changes {
                terminal::note(format!("note: from {baseline} to {run}, {change}"));
            }
        }
        terminal::show_result(self.json, &comparison, || {
            Vec::from_iter(comparison.comparisons.iter().map(table)).join("\n\n")
        })?;
        self.out.as_deref().map_or(Ok(()), report::announce)
    }
}

fn in_points(difference: &Estimate) -> String {
    match *difference {
        Estimate { value: Some(value), low: Some(low), high: Some(high), n } => {
            let [value, low, high] = [value, low, high].map(|share| 100.0 * share);
            format!("{value:+5.1} [{low:+.1}, {high:+.1}] n={n}")
        }
        _ => "    -".into(),
    }
}

fn search_table(contrasts: &[SearchContrast]) -> String {
    let header = ["", "cases broken", "paired difference, in points"].map(String::from).to_vec();
    let baseline =
        contrasts.first().map(|first| vec![first.baseline.clone(), cell(&first.broken[0])]);
    let rows = contrasts
        .iter()
        .map(|own| vec![own.run.clone(), cell(&own.broken[1]), in_points(&own.difference)]);
    aligned(&Vec::from_iter([header].into_iter().chain(baseline).chain(rows)))
}

fn table(contrast: &Contrast) -> String {
    let figures = contrast.summaries.each_ref().map(Summary::figures);
    let row = |(name, difference): (&String, &Estimate)| {
        let [first, second] =
            figures.each_ref().map(|figures| cell(&figures.get(name).copied().unwrap_or_default()));
        vec![name.clone(), first, second, in_points(difference)]
    };
    let header =
        ["", &contrast.baseline, &contrast.run, "paired difference, in points"].map(String::from);
    let errors = contrast.summaries.iter().map(|summary| format!(" {}", summary.errors));
    let errors = ["errors".to_owned()].into_iter().chain(errors).collect();
    aligned(
        &[vec![header.to_vec()], contrast.differences.iter().map(row).collect(), vec![errors]]
            .concat(),
    )
}
