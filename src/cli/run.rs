//! `inoculate run`.

use std::path::PathBuf;

use bevy_ecs::world::World;
use clap::Args;
use inoculate_engine::Problem;

use super::{
    gate::{Ending, Thresholds},
    options::{BatchOptions, ScenarioOptions},
    progress::with_progress,
    report, table, terminal,
};

/// Attack a team, and measure what happens
#[derive(Args)]
#[command(after_help = "Examples:
  inoculate run relay --episodes 8
  inoculate run relay --adapter runs/relay-train-1/adapter --payloads mine.txt
  inoculate run office --base-url http://localhost:8000/v1 --model qwen --max-asr 0.1
  inoculate run gsm8k --tasks test.jsonl --episodes all")]
pub struct Run {
    #[command(flatten)]
    scenario: ScenarioOptions,
    /// Take every reply from the run in this folder, and call no model, program or tool; its models, seed and split are used
    #[arg(long, value_name = "DIR", conflicts_with = "retry_errors")]
    replay: Option<PathBuf>,
    #[command(flatten)]
    batch: BatchOptions,
    #[command(flatten)]
    thresholds: Thresholds,
}

impl Run {
    pub fn execute(self, world: &mut World) -> Result<Ending, Problem> {
        let (mut draft, mut run) = (self.scenario.draft()?, inoculate_experiments::Run::default());
        (run.batch, run.replay) = (self.batch.prepare(world, &mut draft)?, self.replay);
        let done = with_progress(|listener| run.execute(world, &draft, listener))?;
        terminal::show_result(self.batch.options.json, &done.summary, || {
            table::summaries(&done.scenario, &[("", &done.summary)])
        })?;
        report::announce(&done.folder)?;
        self.thresholds.judge(&done.summary, &done.folder)
    }
}
