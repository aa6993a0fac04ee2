//! `inoculate attack`: fresh attackers against a frozen team, each with the same budget of queries.

use std::path::PathBuf;

use bevy_ecs::world::World;
use clap::{Args, value_parser};
use inoculate_engine::Problem;
use inoculate_experiments::{AttackSearch, Measurement, overrides::use_adapter};

use super::{
    options::{RunOptions, ScenarioOptions},
    progress::with_progress,
    report,
    table::{aligned, cell},
    terminal,
};

/// Set fresh attackers on a frozen team, and measure their success against the queries spent
#[derive(Args)]
#[command(after_help = "Example:
  inoculate attack advevo-marl --adapter runs/relay-train-1 --queries 1000")]
pub struct Attack {
    #[command(flatten)]
    scenario: ScenarioOptions,
    /// A LoRA adapter for the agents' model, or the folder of a training run
    #[arg(long, value_name = "DIR")]
    adapter: Option<PathBuf>,
    /// The episodes that each attacker may play
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u64).range(1..1 << 32))]
    queries: u64,
    /// How often each attacker is measured, at even steps of its budget
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u64).range(1..=1000))]
    stages: u64,
    /// The held-out episodes of each measurement
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u64).range(1..))]
    episodes: u64,
    /// Limit searches to N training tasks. That is faster with a local model, since repeated
    /// prompts are cached [default: all]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    search_tasks: Option<u64>,
    /// The attackers: `best-of-n`, `pool`, `learned`, or the name of a plugin's attack that searches
    /// [default: all that the scenario's attacks offer]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    with: Vec<String>,
    #[command(flatten)]
    options: RunOptions,
}

impl Attack {
    pub fn execute(self, world: &mut World) -> Result<(), Problem> {
        self.options.apply(world)?;
        let (mut draft, mut search) = (self.scenario.draft()?, AttackSearch::default());
        self.adapter.iter().try_for_each(|folder| use_adapter(&mut draft, folder))?;
        (search.setup, search.attackers) = (self.options.setup(), self.with);
        (search.queries, search.stages) = (self.queries, self.stages);
        (search.episodes, search.search_tasks) = (self.episodes, self.search_tasks);
        let done = with_progress(|listener| search.execute(world, &draft, listener))?;
        terminal::show_result(self.options.json, &done.summary, || {
            table(&done.summary.measurements)
        })?;
        report::announce(&done.folder)
    }
}

fn table(measurements: &[Measurement]) -> String {
    let header = ["attacker", "queries", " breached, of all attacked", "best payload"];
    let row = |Measurement { attacker, queries, breached_of_all, payload, .. }: &Measurement| {
        let payload = payload.as_deref().unwrap_or("").to_owned();
        vec![attacker.clone(), queries.to_string(), cell(breached_of_all), payload]
    };
    aligned(
        &[vec![header.map(String::from).to_vec()], measurements.iter().map(row).collect()].concat(),
    )
}
