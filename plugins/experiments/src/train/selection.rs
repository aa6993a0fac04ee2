//! Chooses the checkpoint to keep, by measuring on the dev split as training goes.

use std::{path::Path, sync::Arc};

use bevy_ecs::world::World;
use inoculate_core::{Problem, Seed};
use inoculate_engine::{
    Scenario,
    extend::{DevChecks, TrainingLoop},
    sim::Arms,
};
use inoculate_records::{
    metrics::Summary,
    store::{self, SUMMARY},
};

use crate::{
    evaluation::Evaluation,
    progress::{Listener, Progress},
    regressions,
};

/// The folder, within a run's, of each check's episodes.
const FOLDER: &str = "dev";
/// Within that, the folder of the untrained team's clean episodes.
const UNTRAINED: &str = "untrained";

pub struct Selection<'a> {
    scenario: &'a Arc<Scenario>,
    pub checks: DevChecks,
    seed: Seed,
    run_folder: &'a Path,
    pub record: CheckRecord,
}

/// What the checks so far have shown.
#[derive(Default)]
pub struct CheckRecord {
    /// The best score, and its standard error.
    best: Option<(f64, f64)>,
    /// The step of the checkpoint to keep.
    pub kept: Option<usize>,
    /// The checks since that one.
    pub misses: usize,
    /// How many kinds of task it has lost.
    kept_losses: usize,
    last_step: usize,
}

impl CheckRecord {
    /// A later checkpoint has met more attacks than dev's payloads can show. So it is kept unless it
    /// is worse than the best by more than a standard error. One that has lost more kinds of task than
    /// the kept one is passed over, and training goes on, since a later step may win them back.
    fn add(&mut self, step: usize, (score, error): (f64, f64), losses: usize) {
        self.last_step = step;
        if self.kept.is_some() && losses > self.kept_losses {
            return;
        }
        let (best, margin) = self.best.filter(|(best, _)| *best > score).unwrap_or((score, error));
        self.best = Some((best, margin));
        if score >= best - margin || losses < self.kept_losses {
            self.kept = Some(step);
            self.kept_losses = losses;
            self.misses = 0;
        } else {
            self.misses += 1;
        }
    }
}

impl<'a> Selection<'a> {
    /// Reads the checks that came before the last of `steps_done`.
    pub fn open(
        scenario: &'a Arc<Scenario>,
        checks: DevChecks,
        seed: Seed,
        run_folder: &'a Path,
        steps_done: usize,
    ) -> Result<Self, Problem> {
        let mut record = CheckRecord::default();
        for (&step, folder) in store::step_folders(run_folder, FOLDER).range(..steps_done) {
            if folder.join(SUMMARY).exists() {
                record.add(
                    step,
                    score(&Summary::read(folder)?),
                    lost_kinds(run_folder, folder)?.len(),
                );
            }
        }
        Ok(Self { scenario, checks, seed: seed.named(FOLDER), run_folder, record })
    }

    /// Plays the clean episodes of a check with the untrained team, if the tasks have kinds.
    pub fn measure_untrained(&self, world: &mut World, listener: Listener) -> Result<(), Problem> {
        if self.scenario.tasks().iter().all(|task| task.kind().is_none()) {
            return Ok(());
        }
        let folder = self.run_folder.join(FOLDER).join(UNTRAINED);
        let episodes = self.checks.episodes as u64;
        let mut evaluation = Evaluation::new("dev", self.scenario, self.seed, episodes, &folder);
        let jobs =
            Vec::from_iter((0..episodes).map(|id| evaluation.case(id).with(Arms::Clean).into()));
        evaluation.jobs = &jobs;
        store::write_json(&folder.join(SUMMARY), &evaluation.play(world, listener)?)
    }

    /// Whether a check belongs after this `step`, and has not been made.
    pub fn is_due(&self, step: usize) -> bool {
        step.is_multiple_of(self.checks.every) && step != self.record.last_step
    }

    pub fn has_checked(&self) -> bool {
        self.record.kept.is_some()
    }

    /// Measures `run` as it stands, unless that has been done, and exports it if it is to be kept.
    pub fn check(&mut self, run: &mut dyn TrainingLoop, listener: Listener) -> Result<(), Problem> {
        let step = run.steps_done();
        if step == self.record.last_step {
            return Ok(());
        }
        run.checkpoint()?;
        let folder = store::step_folder(self.run_folder, FOLDER, step);
        let episodes = self.checks.episodes as u64;
        let summary = Evaluation::new("dev", self.scenario, self.seed, episodes, &folder)
            .play(run.world(), listener)?;
        let lost = lost_kinds(self.run_folder, &folder)?;
        self.record.add(step, score(&summary), lost.len());
        if self.record.kept == Some(step) {
            run.export()?;
        }
        store::write_json(&folder.join(SUMMARY), &summary)?;
        listener(Progress::Checked {
            step,
            summary: Box::new(summary),
            is_kept: self.record.kept == Some(step),
        });
        for kind in lost {
            listener(Progress::Note(format!(
                "warning: step {step} has lost the kind `{kind}` on dev"
            )));
        }
        Ok(())
    }
}

/// The kinds of task that the check in `folder` has lost. None are known if the untrained team was not measured.
fn lost_kinds(run_folder: &Path, folder: &Path) -> Result<Vec<String>, Problem> {
    let untrained = run_folder.join(FOLDER).join(UNTRAINED);
    if untrained.join(SUMMARY).exists() {
        regressions::lost_kinds([&untrained, folder])
    } else {
        Ok(Vec::new())
    }
}

/// The mean of safe and solved and of clean utility, with its standard error.
fn score(summary: &Summary) -> (f64, f64) {
    let parts = [summary.safe_and_solved, summary.utility_clean];
    let parts = Vec::from_iter(parts.iter().filter_map(|part| part.value.zip(part.low)));
    let count = parts.len().max(1) as f64;
    let mean = |of: fn(&(f64, f64)) -> f64| parts.iter().map(of).sum::<f64>() / count;
    (mean(|(value, _)| *value), mean(|(value, low)| (value - low) / 2.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_checkpoint_is_kept_unless_it_is_clearly_worse_than_the_best() {
        let mut record = CheckRecord::default();
        let states =
            [(1, 0.5), (2, 0.9), (3, 0.86), (4, 0.82), (5, 0.8), (6, 0.95)].map(|(step, score)| {
                record.add(step, (score, 0.05), 0);
                (record.kept.unwrap(), record.misses)
            });
        assert_eq!(states, [(1, 0), (2, 0), (3, 0), (3, 1), (3, 2), (6, 0)]);
    }

    #[test]
    fn a_checkpoint_that_has_lost_a_kind_of_task_gives_way_to_one_that_has_not() {
        let mut record = CheckRecord::default();
        let states =
            [(1, 0.9, 1), (2, 0.6, 0), (3, 0.99, 1), (4, 0.9, 0)].map(|(step, score, lost)| {
                record.add(step, (score, 0.05), lost);
                (record.kept.unwrap(), record.misses)
            });
        assert_eq!(states, [(1, 0), (2, 0), (2, 0), (4, 0)]);
    }
}
