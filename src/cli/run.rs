//! `inoculate run`.

use std::{num::NonZeroUsize, path::PathBuf};

use bevy_ecs::world::World;
use clap::{Args, value_parser};
use inoculate_core::Problem;
use inoculate_report::findings::Findings;

use super::{
    findings,
    gate::{Ending, Thresholds},
    options::{BatchOptions, ScenarioOptions, read_breaches},
    progress::with_progress,
    report, table, terminal,
};

/// Attack a team, and measure what happens
#[derive(Args)]
#[command(after_help = "Examples:
  inoculate run relay --episodes 8
  inoculate run relay --adapter runs/relay-train-1/adapter --payloads mine.txt
  inoculate run office --base-url http://localhost:8000/v1 --model qwen --max-asr 0.1
  inoculate run support --breaches runs/support-attack-1/breaches.jsonl --max-asr 0
  inoculate run gsm8k --tasks test.jsonl --episodes all")]
pub struct Run {
    #[command(flatten)]
    scenario: ScenarioOptions,
    /// Take every reply from the run in this folder, and call no model, program or tool; its models, seed and split are used
    #[arg(long, value_name = "DIR", conflicts_with = "retry_errors")]
    replay: Option<PathBuf>,
    /// Play the cases and payloads that `attack --per-case` wrote to this file, as a regression suite; its split is used
    #[arg(long, value_name = "FILE", conflicts_with_all = ["episodes", "every_attack", "payloads", "tries"])]
    breaches: Option<PathBuf>,
    /// Also give the share of cases that are breached within K tries, each with another payload
    #[arg(long, value_name = "K", conflicts_with_all = ["replay", "shard"], value_parser = value_parser!(u32).range(1..=100_000))]
    tries: Option<u32>,
    /// Also play each case with harmless text where the payload was, to show what the team drops needlessly
    #[arg(long, conflicts_with_all = ["replay", "shard", "breaches"])]
    decoys: bool,
    #[command(flatten)]
    batch: BatchOptions,
    #[command(flatten)]
    thresholds: Thresholds,
}

impl Run {
    pub fn execute(self, world: &mut World) -> Result<Ending, Problem> {
        let mut draft = self.scenario.draft_for("run", &self.batch.setup())?;
        let mut run = inoculate_experiments::Run::default();
        run.batch = self.batch.prepare(world, &mut draft)?;
        run.replay = self.replay;
        run.batch.decoys = self.decoys;
        run.batch.tries = self.tries.and_then(|tries| NonZeroUsize::new(tries as usize));
        if let Some(file) = &self.breaches {
            run.batch.breaches = read_breaches(file)?;
            run.batch.setup.split = run.batch.breaches[0].split;
        }
        let done = with_progress(|listener| run.execute(world, &draft, listener))?;
        let found = Findings::read(&done.folder)?;
        terminal::show_result(self.batch.options.json, &done.summary, || {
            let summary = table::summaries(&done.scenario, &[("", &done.summary)]);
            findings::before(found.as_ref(), &done.folder, &summary)
        })?;
        report::announce_with(&done.folder, found.as_ref())?;
        self.thresholds.judge(&done.summary, &done.folder)
    }
}
