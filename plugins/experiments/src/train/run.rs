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
    pace::{Clock, Pace},
    selection::Selection,
    steps::start,
};
use crate::{
    decoys,
    evaluation::Evaluation,
    gate::require_results,
    overrides::{hold_out, use_breaches, use_default_training},
    progress::{Listener, Progress},
    regressions::{self, Regression},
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
    /// The figures of honest work that are lower than before.
    pub regressions: Vec<Regression>,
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
            regressions: &'a [Regression],
        }
        Stored {
            latest: &self.after,
            before: &self.before,
            after: &self.after,
            kept_step: self.kept_step,
            regressions: &self.regressions,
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

        let earlier = path.join("before");
        let (before, pace) =
            self.measure_before(&mut *run, &*method, &held_out, &earlier, listener)?;
        let budget = method.budget();
        let mut clock = Clock::new(began, self.time_limit, pace.measurement(before.episodes));
        clock.step = pace.case_seconds * budget.rollouts_per_step as f64;
        clock.check =
            pace.case_seconds * dev.as_ref().map_or(0, |(_, checks)| checks.episodes) as f64;
        let selection = dev.as_ref().map(|(dev, checks)| {
            Selection::open(dev, *checks, setup.seed, &path, run.steps_done())
        });
        let kept_step =
            train(&mut *run, budget.steps, clock, selection.transpose()?, &path, listener)?;
        let after = Evaluation::new("after", &held_out, setup.seed, before.episodes, &path)
            .play_with_decoys(run.world(), listener)?;
        require_results(&after)?;

        let regressions = regressions::find([&before, &after], [&earlier, &path])?;
        let summary = BeforeAndAfter { before, after, kept_step, regressions };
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

    /// Its first cases are timed, to say how long the run will take and how many cases there is time for.
    fn measure_before(
        &self,
        run: &mut dyn TrainingLoop,
        method: &dyn TrainingMethod,
        scenario: &Arc<Scenario>,
        folder: &Path,
        listener: Listener,
    ) -> Result<(Summary, Pace), Problem> {
        let wanted = method.budget().episodes as u64;
        let played = stored::cases_so_far(folder, Shard::WHOLE)?.count() as u64;
        let is_trained = run.steps_done() > 0;
        let cases = |count| Evaluation::new("before", scenario, self.setup.seed, count, folder);
        let pace = match Pace::read(folder)? {
            Some(pace) => pace,
            None if played > 0 || is_trained => {
                Pace::new(played.max(1), Duration::ZERO, wanted, None)
            }
            None => {
                let timed = wanted.min(TIMED_CASES);
                let began = Instant::now();
                cases(timed).play(run.world(), listener)?;
                let pace = Pace::new(timed, began.elapsed(), wanted, self.time_limit);
                pace.write(folder)?;
                if timed == TIMED_CASES {
                    listener(Progress::Note(estimate::in_words(
                        pace,
                        method.budget(),
                        method.dev_checks(),
                        self.time_limit,
                    )));
                }
                pace
            }
        };
        let episodes = pace.cut_to.unwrap_or(wanted);
        if is_trained && played < episodes {
            return Err(Problem::bad_input(format!(
                "{} lacks episodes, and the team has been trained since; put that folder back",
                folder.display()
            )));
        }
        let mut summary = cases(episodes).play(run.world(), listener)?;
        require_results(&summary)?;
        summary.decoys = if is_trained {
            decoys::read(folder)?
        } else {
            cases(episodes).play_decoys(run.world(), listener)?
        };
        Ok((summary, pace))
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
    steps: usize,
    mut clock: Clock,
    mut selection: Option<Selection>,
    folder: &Path,
    listener: Listener,
) -> Result<usize, Problem> {
    let first = run.steps_done();
    if let Some(selection) = &selection
        && first == 0
        && clock.has_time_for(clock.step * selection.checks.every as f64 + 2.0 * clock.check)
    {
        selection.measure_untrained(run.world(), listener)?;
    }
    let mut has_phase = false;
    let time_is_up = |done| {
        Progress::Note(format!("Stopped after step {done}, as the time is up; --resume goes on"))
    };
    loop {
        let done = run.steps_done();
        if let Some(selection) = &mut selection
            && selection.is_due(done)
        {
            // A resumed run must get somewhere, however little time it has.
            if done > first && !clock.has_time_for(clock.check) && !selection.has_checked() {
                if done < steps {
                    listener(time_is_up(done));
                }
                break;
            }
            let began = Instant::now();
            selection.check(run, listener)?;
            clock.check = began.elapsed().as_secs_f64();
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
        }
        // Once there is a checked checkpoint, the last one must be checked too, to choose between them.
        let last_check =
            if selection.as_ref().is_some_and(Selection::has_checked) { clock.check } else { 0.0 };
        if done > first && !clock.has_time_for(clock.step + last_check) {
            listener(time_is_up(done));
            break;
        }
        if !std::mem::replace(&mut has_phase, true) {
            listener(Progress::phase("training", done as u64, steps as u64));
        }
        if done == first {
            forget_measurement(folder);
        }
        let began = Instant::now();
        let Some(step) = run.step()? else { break };
        clock.step = clock.step.max(began.elapsed().as_secs_f64());
        listener(Progress::Trained(step));
    }

    run.checkpoint()?;
    if let Some(selection) = &mut selection
        && (selection.has_checked() || clock.has_time_for(clock.check))
    {
        selection.check(run, listener)?;
    }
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
    _ = fs::remove_dir_all(folder.join(decoys::FOLDER));
}
