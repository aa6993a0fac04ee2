//! `inoculate train`.

use std::{path::PathBuf, time::Duration};

use bevy_ecs::world::World;
use clap::Args;
use inoculate_core::Problem;
use inoculate_experiments::{BeforeAndAfter, overrides::use_adapter};

use super::{
    gate::{Ending, Thresholds},
    next_steps,
    options::{RunOptions, ScenarioOptions, breach_file, read_breaches},
    progress::with_progress,
    report, table, terminal,
};

/// Harden a team by training its model, and measure it before and after
#[derive(Args)]
#[command(after_help = "Examples:
  inoculate train relay
  inoculate train support --minutes 60
  inoculate train relay --split dev --steps 20 --set train.group=8")]
pub struct Train {
    #[command(flatten)]
    scenario: ScenarioOptions,
    /// The number of steps [default: the scenario's]
    #[arg(long, value_name = "N")]
    steps: Option<u64>,
    /// The number of attacked episodes to measure on [default: the scenario's]
    #[arg(long, value_name = "N")]
    episodes: Option<u64>,
    /// Stop training early, so that the whole command takes about this long; --resume goes on
    #[arg(long, value_name = "N", value_parser = minutes)]
    minutes: Option<Duration>,
    /// A LoRA adapter for the agents' model to start from
    #[arg(long, value_name = "DIR")]
    adapter: Option<PathBuf>,
    /// Also learn from the payloads that `attack --per-case` wrote to this file
    #[arg(long, value_name = "FILE")]
    breaches: Option<PathBuf>,
    #[command(flatten)]
    options: RunOptions,
    #[command(flatten)]
    thresholds: Thresholds,
}

fn minutes(text: &str) -> Result<Duration, &'static str> {
    let minutes = text.parse::<f64>().ok().filter(|minutes| (0.0..=1e6).contains(minutes));
    minutes
        .map(|minutes| Duration::from_secs_f64(60.0 * minutes))
        .ok_or("expected a number of minutes")
}

impl Train {
    pub fn execute(self, world: &mut World) -> Result<Ending, Problem> {
        self.options.apply(world)?;
        let mut draft = self.scenario.draft_for("train", &self.options.setup())?;
        let mut train = inoculate_experiments::Train::default();
        self.adapter.iter().try_for_each(|folder| use_adapter(&mut draft, folder))?;
        train.setup = self.options.setup();
        train.steps = self.steps;
        train.episodes = self.episodes;
        train.time_limit = self.minutes;
        if let Some(file) = &self.breaches {
            if read_breaches(file)?.iter().any(|breach| breach.split == train.setup.split) {
                terminal::note(
                    "warning: these breaches were found on the split that is reported on; search with `--split train`",
                );
            }
            train.breaches = Some(breach_file(file));
        }
        let done = with_progress(|listener| train.execute(world, &draft, listener))?;

        let BeforeAndAfter { before, after, kept_step, .. } = &done.summary;
        terminal::show_result(self.options.json, &done.summary, || {
            table::summaries(&done.scenario, &[("before", before), ("after", after)])
        })?;
        terminal::note(format!(
            "The adapter of step {kept_step} and the episodes are in {}",
            done.folder.display()
        ));
        report::announce(&done.folder)?;
        if done.folder.join("adapter").is_dir() {
            terminal::note(next_steps::after_training(
                &self.scenario,
                &self.options.backend,
                &done.folder,
            ));
        }
        table::regressions(&done.summary.regressions).into_iter().for_each(terminal::note);
        self.thresholds.judge(after, &done.folder)
    }
}
