//! Trains a team, and measures it before and after.

use std::path::Path;

use bevy_ecs::world::World;
use inoculate_engine::{
    Problem, Split,
    config::Node,
    extend::TrainingLoop,
    metrics::Summary,
    scenario::Draft,
    store::{self, Manifest, RunFolder},
};
use serde::{Serialize, Serializer};

use crate::{
    evaluation::Evaluation,
    gate::require_results,
    overrides::{hold_out, use_breaches},
    progress::{Listener, Progress},
    setup::{Completed, Setup, load, open_policies},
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
}

/// The figures of the same episodes, before and after training.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BeforeAndAfter {
    /// After any warm-up, and before the first step.
    pub before: Summary,
    /// After the last step.
    pub after: Summary,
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
        }
        Stored { latest: &self.after, before: &self.before, after: &self.after }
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
        let (setup, mut draft) = (&self.setup, hold_out(draft)?);
        let name = draft.root.get("train").and_then(Node::name).filter(|name| *name != "None");
        let name = name.map(str::to_owned).ok_or_else(|| {
            Problem::bad_input("this scenario has no `train: Grpo(...)`, so it can only be run")
        })?;
        for (setting, value) in [("steps", self.steps), ("episodes", self.episodes)] {
            if let Some(value) = value {
                draft.root.set_by(&format!("--{setting}"), &format!("train.{setting}={value}"))?;
            }
        }
        let mut with_breaches = draft.clone();
        self.breaches.iter().try_for_each(|file| use_breaches(&mut with_breaches, file))?;
        let (training, held_out) =
            (load(world, &with_breaches, Split::Train)?, load(world, &draft, setup.split)?);
        let method = training.training_method().ok_or_else(|| {
            Problem::bad_input(format!(
                "`{name}` cannot be run: its plugin has no `Training::method`"
            ))
        })?;
        let path = setup.folder("train", &held_out, listener)?;

        open_policies(world, &held_out)?;
        let gigabytes = method.memory(world, &training)? / 1e9;
        let manifest = Manifest::new(&with_breaches, &[&training, &held_out], world.resource())?;
        let _folder = RunFolder::open(&path, &setup.describe("train", manifest), setup.resume)?;
        let (steps, episodes) = (method.budget().steps, method.budget().episodes as u64);
        let evaluate = |label, folder: &Path, world: &mut World, listener: Listener| {
            let summary = Evaluation::new(label, &held_out, setup.seed, episodes, folder)
                .play(world, listener)?;
            require_results(&summary).map(|()| summary)
        };

        listener(Progress::Note(format!(
            "Training will take about {gigabytes:.1} GB beyond the model's weights"
        )));
        let mut run = method.start(world, training, setup.seed, &path)?;
        let before = path.join("before");
        if run.steps_done() > 0
            && (stored::cases_so_far(&before, Shard::WHOLE)?.count() as u64) < episodes
        {
            return Err(Problem::bad_input(format!(
                "{} lacks episodes, and the team has been trained since; put that folder back",
                before.display()
            )));
        }
        let before = evaluate("before", &before, run.world(), listener)?;
        listener(Progress::phase("training", run.steps_done() as u64, steps as u64));
        train_until(&mut *run, steps, listener)?;
        run.export()?;
        let after = evaluate("after", &path, run.world(), listener)?;

        let summary = BeforeAndAfter { before, after };
        store::write_json(&path.join(store::SUMMARY), &summary)?;
        Ok(Completed { folder: path, scenario: held_out, summary })
    }
}

/// Takes steps until so many are done.
pub(crate) fn train_until(
    run: &mut dyn TrainingLoop,
    steps: usize,
    listener: Listener,
) -> Result<(), Problem> {
    while run.steps_done() < steps
        && let Some(step) = run.step()?
    {
        listener(Progress::Trained(step));
    }
    Ok(())
}
