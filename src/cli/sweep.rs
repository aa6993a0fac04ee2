//! `inoculate sweep`: a run for each combination of some settings, on the same tasks and seeds.

use bevy_ecs::world::World;
use clap::Args;
use inoculate_core::Problem;
use inoculate_experiments::{Cell, Grid, require_results};
use inoculate_records::metrics::Summary;

use super::{
    options::{BatchOptions, ScenarioOptions},
    progress::with_progress,
    report,
    table::{aligned, cell},
    terminal,
};

/// Run a scenario with every combination of some settings, into one CSV
#[derive(Args)]
#[command(after_help = "Examples:
  inoculate sweep scripted --over 'topology=[Chain, Ring, Complete]' --over 'defenses=[[], [(Remind)]]'
  inoculate sweep relay --over 'adapter=[None, \"runs/relay-train-1\"]'")]
pub struct Sweep {
    #[command(flatten)]
    scenario: ScenarioOptions,
    /// A path as `--set` takes it, or `model` or `adapter`, and the list of its values
    #[arg(long, value_name = "PATH=[VALUE, ...]", required = true)]
    over: Vec<String>,
    #[command(flatten)]
    batch: BatchOptions,
}

impl Sweep {
    pub fn execute(self, world: &mut World) -> Result<(), Problem> {
        let mut draft = self.scenario.draft_for("sweep", &self.batch.setup())?;
        let mut sweep = inoculate_experiments::Sweep::default();
        sweep.batch = self.batch.prepare(world, &mut draft)?;
        sweep.axes = self.over.iter().map(|axis| axis.parse()).collect::<Result<_, _>>()?;
        let done = with_progress(|listener| sweep.execute(world, &draft, listener))?;
        terminal::show_result(self.batch.options.json, &done.summary, || table(&done.summary))?;
        report::announce(&done.folder)?;
        done.summary.finished().try_for_each(|(_, summary)| require_results(summary))
    }
}

fn table(grid: &Grid) -> String {
    let titles = [" safe and solved", " ASR", " utility, clean", "errors"].map(String::from);
    let row = |(own, summary): (&Cell, &Summary)| {
        let figures = [summary.safe_and_solved, summary.asr, summary.utility_clean];
        let figures = figures.iter().map(cell).chain([summary.errors.to_string()]);
        own.settings.values().cloned().chain(figures).collect()
    };
    let header: Vec<String> = grid.axes().cloned().chain(titles).collect();
    aligned(&[header].into_iter().chain(grid.finished().map(row)).collect::<Vec<_>>())
}
