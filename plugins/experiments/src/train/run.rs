//! The course of `train`: a measurement, the steps with their checks, and the same measurement again.

use std::{
    fs,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use bevy_ecs::world::World;
use inoculate_config::Node;
use inoculate_core::{Problem, Split};
use inoculate_engine::{
    Scenario,
    extend::{DevChecks, TrainingLoop, TrainingMethod},
    scenario::Draft,
    sim::Recording,
};
use inoculate_learner::edits::has_training;
use inoculate_records::{
    metrics::Summary,
    store::{self, RunFolder},
};
use serde::{Serialize, Serializer};

use super::{
    estimate::{self, TIMED_CASES},
    selection::Selection,
    steps::start,
};
use crate::{
    evaluation::Evaluation,
    gate::require_results,
    overrides::{hold_out, use_breaches, use_default_training},
    progress::{Listener, Progress},
    setup::{Completed, Setup, load, note_shared_tasks, open_policies},
    shard::Shard,
    stored,
};

/// The settings of `inoculate train`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Train {
    /// The folder, the seed, and the split to measure on.
    pub setup: Setup,
    /// The number of steps, in place of the scenario's.
    pub steps: Option<u64>,
    /// The attacked episodes of each measurement, in place of the scenario's.
    pub episodes: Option<u64>,
    /// A file of found payloads, which half of the attacked episodes of training then get.
    pub breaches: Option<std::path::PathBuf>,
    /// Training stops early, so that the whole command takes about this long. It can be resumed.
    pub time_limit: Option<Duration>,
}

/// The figures of the same episodes, before and after training.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BeforeAndAfter {
    /// After any warm-up, and before the first step.
    pub before: Summary,
    /// With the weights that were kept.
    pub after: Summary,
    /// The step after which they were kept.
    pub kept_step: usize,
}

/// The top level repeats `after`, so that it reads like the summary of a run.
impl Serialize for BeforeAndAfter {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Stored<'a> {
            #[serde(flatten)]
            latest: &'a Summary,
            before: &'a Summary,
            after: &'a Summary,
            kept_step: usize,
        }
        Stored {
            latest: &self.after,
            before: &self.before,
            after: &self.after,
            kept_step: self.kept_step,
        }
        .serialize(serializer)
    }
}

impl Train {
    /// Runs the scenario's way of training, from the last checkpoint if it is resumed.
    pub fn execute(
        &self,
        world: &mut World,
        draft: &Draft,
        listener: Listener,
    ) -> Result<Completed<BeforeAndAfter>, Problem> {
        let began = Instant::now();
        let setup = &self.setup;
        let draft = self.complete(draft)?;
        let mut with_breaches = draft.clone();
        self.breaches.iter().try_for_each(|file| use_breaches(&mut with_breaches, file))?;
        let training = load(world, &with_breaches, Split::Train)?;
        let held_out = load(world, &draft, setup.split)?;
        let method = training.training_method().ok_or_else(|| {
            let name = draft.root.get("train").and_then(Node::name).unwrap_or_default();
            Problem::bad_input(format!(
                "`{name}` cannot be run: its plugin has no `Training::method`"
            ))
        })?;
        let path = setup.folder(world, "train", &held_out, listener)?;
        let dev = dev_split(world, &draft, &*method, listener);
        note_shared_tasks(&training, &held_out, listener);

        open_policies(world, &held_out)?;
        let gigabytes = method.memory(world, &training)? / 1e9;
        let loaded = Vec::from_iter(
            [&*training, &*held_out].into_iter().chain(dev.as_ref().map(|dev| &*dev.0)),
        );
        let manifest = with_breaches.manifest(&loaded, world.resource())?;
        let _folder = RunFolder::open(&path, &setup.describe("train", manifest), setup.resume)?;
        listener(Progress::Note(format!(
            "Training will take about {gigabytes:.1} GB beyond the model's weights"
        )));
        let mut run = start(&*method, world, training, setup.seed, &path, listener)?;

        let measuring = Instant::now();
        let before =
            self.measure_before(&mut *run, (&*method, &held_out), &path.join("before"), listener)?;
        // The second measurement will take about as long as the first.
        let time_left = self
            .time_limit
            .map(|limit| limit.saturating_sub(began.elapsed() + measuring.elapsed()));
        let selection = dev.as_ref().map(|(dev, checks)| {
            Selection::open((dev, *checks), setup.seed, &path, run.steps_done())
        });
        let budget = method.budget();
        let kept_step =
            train(&mut *run, (budget.steps, time_left), selection.transpose()?, &path, listener)?;
        let after = Evaluation::new("after", &held_out, setup.seed, budget.episodes as u64, &path)
            .play(run.world(), listener)?;
        require_results(&after)?;

        let summary = BeforeAndAfter { before, after, kept_step };
        store::write_json(&path.join(store::SUMMARY), &summary)?;
        Ok(Completed { folder: path, scenario: held_out, summary })
    }

    /// `draft` with its way of training, and with these settings.
    fn complete(&self, draft: &Draft) -> Result<Draft, Problem> {
        let mut draft = hold_out(draft)?;
        use_default_training(&mut draft)?;
        if !has_training(&draft) {
            return Err(Problem::bad_input(
                "this scenario can only be run, attacked or tuned: training needs an agent on a `Local` model, and a `train` that is not `None`",
            ));
        }
        for (setting, value) in [("steps", self.steps), ("episodes", self.episodes)] {
            if let Some(value) = value {
                draft.set_training_count(&format!("--{setting}"), setting, value)?;
            }
        }
        Ok(draft)
    }

    /// Its first cases are timed, to say how long the run will take.
    fn measure_before(
        &self,
        run: &mut dyn TrainingLoop,
        (method, scenario): (&dyn TrainingMethod, &Arc<Scenario>),
        folder: &Path,
        listener: Listener,
    ) -> Result<Summary, Problem> {
        let episodes = method.budget().episodes as u64;
        let played = stored::cases_so_far(folder, Shard::WHOLE)?.count() as u64;
        if run.steps_done() > 0 && played < episodes {
            return Err(Problem::bad_input(format!(
                "{} lacks episodes, and the team has been trained since; put that folder back",
                folder.display()
            )));
        }
        let mut measure = |episodes, listener: Listener| {
            Evaluation::new("before", scenario, self.setup.seed, episodes, folder)
                .play(run.world(), listener)
        };
        if played == 0 && episodes >= TIMED_CASES {
            let began = Instant::now();
            measure(TIMED_CASES, listener)?;
            let estimate = estimate::in_words(
                began.elapsed(),
                method.budget(),
                method.dev_checks(),
                self.time_limit,
            );
            listener(Progress::Note(estimate));
        }
        let summary = measure(episodes, listener)?;
        require_results(&summary).map(|()| summary)
    }
}

/// The dev split with its checks, if the `method` wants any and the scenario has that split.
fn dev_split(
    world: &mut World,
    draft: &Draft,
    method: &dyn TrainingMethod,
    listener: Listener,
) -> Option<(Arc<Scenario>, DevChecks)> {
    let checks = method.dev_checks()?;
    let dev = load(world, draft, Split::Dev).inspect_err(|problem| {
        listener(Progress::Note(format!(
            "warning: the last checkpoint will be kept, since the dev split does not load: {problem}"
        )));
    });
    Some((dev.ok()?, checks))
}

/// Takes steps until all are done, the time is up or the checks get worse. It leaves the weights to
/// keep in the policies and in the run's `folder`, and gives their step.
fn train(
    run: &mut dyn TrainingLoop,
    (steps, time_left): (usize, Option<Duration>),
    mut selection: Option<Selection>,
    folder: &Path,
    listener: Listener,
) -> Result<usize, Problem> {
    let began = Instant::now();
    let first = run.steps_done();
    let mut has_phase = false;
    loop {
        let done = run.steps_done();
        if let Some(selection) =
            selection.as_mut().filter(|own| done.is_multiple_of(own.checks.every))
        {
            selection.check(run, listener)?;
            has_phase = false;
            if selection.record.misses >= selection.checks.patience && done < steps {
                listener(Progress::Note(format!(
                    "Stopped after step {done}, as the dev split got worse"
                )));
                break;
            }
        }
        if done >= steps {
            break;
        } else if done > first && time_left.is_some_and(|left| began.elapsed() >= left) {
            listener(Progress::Note(format!(
                "Stopped after step {done}, as the time is up; --resume goes on"
            )));
            break;
        }
        if !std::mem::replace(&mut has_phase, true) {
            listener(Progress::phase("training", done as u64, steps as u64));
        }
        if done == first {
            forget_measurement(folder);
        }
        let Some(step) = run.step()? else { break };
        listener(Progress::Trained(step));
    }

    run.checkpoint()?;
    selection.iter_mut().try_for_each(|selection| selection.check(run, listener))?;
    match selection.and_then(|selection| selection.record.kept) {
        Some(kept) if kept < run.steps_done() => run.use_exported().map(|()| kept),
        _ => run.export().map(|()| run.steps_done()),
    }
}

/// A run whose time was up has been measured, and that does not hold for the steps that follow.
fn forget_measurement(folder: &Path) {
    for name in [store::SUMMARY, store::EPISODES, Recording::FILE] {
        _ = fs::remove_file(folder.join(name));
    }
}
