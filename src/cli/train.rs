//! `inoculate train`.

use std::path::{Path, PathBuf};

use bevy_ecs::world::World;
use clap::Args;
use inoculate_engine::{
    Problem, Seed, Split,
    extend::Policies,
    metrics::Summary,
    store::{self, Manifest, RunFolder},
};
use inoculate_learner::{Course, Grpo};
use serde::Serialize;

use super::{
    Ending,
    evaluation::{Evaluation, stored_cases},
    gate::{Thresholds, require_results},
    options::{RunOptions, ScenarioOptions, load},
    overrides::use_adapter,
    report,
    table::{self, percent},
    terminal::{self, Progress},
};

/// Train a team with GRPO, and measure it before and after
#[derive(Args)]
#[command(after_help = "Examples:
  inoculate train relay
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
    /// A LoRA adapter for the agents' model to start from
    #[arg(long, value_name = "DIR")]
    adapter: Option<PathBuf>,
    #[command(flatten)]
    options: RunOptions,
    #[command(flatten)]
    thresholds: Thresholds,
}

/// `summary.json` after training. Its top level repeats `after`, so that it reads like a run's.
#[derive(Serialize)]
struct Comparison<'a> {
    #[serde(flatten)]
    latest: &'a Summary,
    before: &'a Summary,
    after: &'a Summary,
}

impl Train {
    pub fn execute(self, world: &mut World) -> Result<Ending, Problem> {
        let options = &self.options;
        options.apply(world)?;
        let mut draft = self.scenario.draft()?;
        let untrainable =
            || Problem::bad_input("this scenario has no `train: Grpo(...)`, so it can only be run");
        draft
            .root
            .get("train")
            .and_then(|it| it.name())
            .filter(|it| *it != "None")
            .ok_or_else(untrainable)?;
        for (name, value) in [("steps", self.steps), ("episodes", self.episodes)] {
            value
                .map(|it| draft.root.set_by(&format!("--{name}"), &format!("train.{name}={it}")))
                .transpose()?;
        }
        self.adapter.iter().try_for_each(|folder| use_adapter(&mut draft, folder))?;
        let (training, held_out) =
            (load(world, &draft, Split::Train)?, &load(world, &draft, options.split)?);
        let grpo: &Grpo = training.training().ok_or_else(untrainable)?;
        let path = options.folder("train", held_out)?;

        Policies::open(world, held_out)?;
        let gigabytes = Course::check(world, &training)? / 1e9;
        let manifest = options
            .describe("train", Manifest::new(&draft, &[&training, held_out], world.resource())?);
        let _folder = RunFolder::open(&path, &manifest, options.resume)?;
        let (seed, episodes) = (Seed(options.seed), grpo.episodes() as u64);
        let evaluate = |label, folder: &Path, course: &mut Course| {
            let summary =
                Evaluation::new(label, held_out, seed, episodes, folder).play(course.world())?;
            require_results(&summary).map(|()| summary)
        };

        terminal::note(format!(
            "Training will take about {gigabytes:.1} GB beyond the model's weights"
        ));
        let mut course = Course::open(world, training.clone(), seed, &path)?;
        let before = path.join("before");
        if course.steps_done() > 0 && (stored_cases(&before)?.count() as u64) < episodes {
            return Err(Problem::bad_input(format!(
                "{} lacks episodes, and the team has been trained since; put that folder back",
                before.display()
            )));
        }
        let before = evaluate("before", &before, &mut course)?;
        learn(&mut course, grpo.steps())?;
        course.export()?;
        let after = evaluate("after", &path, &mut course)?;

        let comparison = Comparison { latest: &after, before: &before, after: &after };
        store::write_json(&path.join(store::SUMMARY), &comparison)?;
        match options.json {
            true => terminal::show_json(&comparison)?,
            false => terminal::show(table::summaries(
                held_out,
                &[("before", &before), ("after", &after)],
            ))?,
        }
        terminal::note(format!("The adapter and the episodes are in {}", path.display()));
        report::announce(&path)?;
        self.thresholds.judge(&after, &path)
    }
}

fn learn(course: &mut Course, steps: usize) -> Result<(), Problem> {
    let mut progress = Progress::new("training", course.steps_done() as u64, steps as u64);
    let mut warned = Vec::new();
    while let Some(step) = course.step()? {
        for warning in step.warnings.iter().filter(|it| !warned.contains(*it)) {
            progress.warn(&format!("step {}: {warning}", step.step));
        }
        let [asr, utility, both] = [step.asr, step.utility, step.safe_and_solved].map(percent);
        progress.advance(1, &format!("ASR {asr}, utility {utility}, safe and solved {both}"));
        warned = step.warnings;
    }
    Ok(())
}
