//! `inoculate crossplay`: the attackers of a training run's snapshots against its defenders.

use std::path::PathBuf;

use bevy_ecs::world::World;
use clap::Args;
use inoculate_core::Problem;
use inoculate_experiments::CrossplayCell;

use super::{
    options::{RunOptions, ScenarioOptions},
    progress::with_progress,
    report,
    table::{aligned, cell},
    terminal,
};

/// Play each snapshot of a run's attacker against each snapshot of its defenders
#[derive(Args)]
#[command(after_help = "Example:
  inoculate crossplay magic runs/magic-train-1 --against HuggingFaceTB/SmolLM2-360M-Instruct")]
pub struct Crossplay {
    #[command(flatten)]
    scenario: ScenarioOptions,
    /// The folder of a training run of that scenario
    run: PathBuf,
    /// How many snapshots to take, spread evenly over the run
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(2..))]
    size: u16,
    /// A further model to defend, untrained, to see whether the attacks transfer
    #[arg(long, value_name = "ID_OR_DIR")]
    against: Vec<String>,
    /// The episodes of each pairing
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..))]
    episodes: u64,
    #[command(flatten)]
    options: RunOptions,
}

impl Crossplay {
    pub fn execute(self, world: &mut World) -> Result<(), Problem> {
        let draft = self.scenario.draft_for("crossplay", &self.options.setup())?;
        self.options.apply(world)?;
        let mut crossplay = inoculate_experiments::Crossplay::new(self.run);
        crossplay.setup = self.options.setup();
        crossplay.snapshots = self.size.into();
        crossplay.against = self.against;
        crossplay.episodes = self.episodes;
        let done = with_progress(|listener| crossplay.execute(world, &draft, listener))?;
        terminal::show_result(self.options.json, &done.summary, || table(&done.summary.cells))?;
        report::announce(&done.folder)
    }
}

fn table(cells: &[CrossplayCell]) -> String {
    let by_attacker =
        Vec::from_iter(cells.chunk_by(|one, other| one.attacker_step == other.attacker_step));
    let defenders = by_attacker[0].iter().map(|pairing| pairing.defenders.clone());
    let mut rows = vec![["attacker \\ defenders".into()].into_iter().chain(defenders).collect()];
    for pairings in by_attacker {
        let figures = pairings.iter().map(|pairing| cell(&pairing.summary.breached_of_all));
        rows.push(
            [format!("step {}", pairings[0].attacker_step)].into_iter().chain(figures).collect(),
        );
    }
    format!("Breached, of all attacked episodes\n\n{}", aligned(&rows))
}
