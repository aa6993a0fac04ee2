//! A training run, from its first step or its last checkpoint to its adapters.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use bevy_ecs::{entity::Entity, query::With, world::World};
use inoculate_core::{Problem, Seed};
use inoculate_engine::{Scenario, extend::Preparation};
use inoculate_records::store;

use crate::{
    batch::Batch,
    checkpoint::{self, Metrics, export_attacks},
    grpo::Credits,
    hardening::Opponents,
    learners::{Learner, Learners, change_policies, use_newest_weights},
    plan::{Plan, SideIndex},
    recipe::Recipe,
    report::StepReport,
    schedule::{Learn, StepFailure},
    settings::{Grpo, SideKind},
    stopwatch::Stopwatch,
    trainable::trainable,
    warm_up::warm_up,
};

/// A training run in a world. Between its steps the policies hold the newest weights, so the
/// [`world`](Self::world) can be used to evaluate them.
pub struct TrainingRun<'w> {
    world: &'w mut World,
}

impl<'w> TrainingRun<'w> {
    /// Starts or takes up a run of the scenario's own `train: Grpo(...)` in `folder`.
    pub fn open(
        world: &'w mut World,
        scenario: Arc<Scenario>,
        seed: Seed,
        folder: &Path,
    ) -> Result<Self, Problem> {
        let missing = || Problem::bad_input("this scenario has no `train: Grpo(...)`");
        let recipe = Recipe::new(scenario.training().ok_or_else(missing)?);
        Self::start(recipe, world, scenario, seed, folder, &mut |_| {})
    }

    /// Takes up the last checkpoint in `folder`, or else warms up and writes the first. The `scenario`
    /// holds the training split, and its policies are open.
    pub(crate) fn start(
        recipe: Recipe,
        world: &'w mut World,
        scenario: Arc<Scenario>,
        seed: Seed,
        folder: &Path,
        progress: &mut (dyn FnMut(Preparation) + Send),
    ) -> Result<Self, Problem> {
        if recipe.settings.sides.is_empty() {
            return Err(Problem::bad_input(
                "name a model to train, as in `sides: [(model: \"team\")]`",
            ));
        }
        let settings = recipe.settings.clone();
        let spreads = BTreeMap::new();
        let critics = BTreeMap::new();
        let mut plan =
            Plan { scenario, settings, seed, step: 0, folder: folder.to_owned(), spreads, critics };
        let mut learners = start_learners(world, &plan)?;
        let opponents = match checkpoint::restore(&mut plan, &mut learners)? {
            Some(opponents) => opponents,
            None => {
                learners
                    .iter_mut()
                    .try_for_each(|learner| warm_up(world, &plan, learner, progress))?;
                let opponents = Opponents::new(&plan, Default::default())?;
                checkpoint::snapshot(&plan, 0, &learners)?;
                checkpoint::save(&plan, 0, &learners, &opponents)?;
                opponents
            }
        };

        world.insert_resource(opponents);
        world.insert_resource(Metrics::open(folder, plan.step)?);
        world.spawn_batch(
            (0..plan.settings.sides.len()).map(|at| (SideIndex(at), Credits::default())),
        );
        world.insert_resource(Learners(learners));
        world.insert_resource(recipe);
        world.insert_resource(plan);
        let run = Self { world };
        use_newest_weights(run.world)?;
        Ok(run)
    }

    /// The world that it trains in.
    pub fn world(&mut self) -> &mut World {
        self.world
    }

    /// The number of steps that are done.
    pub fn steps_done(&self) -> usize {
        self.world.resource::<Plan>().step
    }

    /// Plays one batch and learns from it. Gives nothing once all steps are done.
    pub fn step(&mut self) -> Result<Option<StepReport>, Problem> {
        let plan = self.world.resource::<Plan>();
        if plan.step >= plan.settings.steps() {
            return Ok(None);
        }
        self.world.insert_resource(Stopwatch::default());
        self.world.insert_resource(Batch::default());
        self.world.insert_resource(StepFailure::default());
        self.world.run_schedule(Learn);
        self.world.remove_resource::<Batch>();
        let report = self.world.remove_resource::<StepReport>();
        use_newest_weights(self.world)?;
        self.world.remove_resource::<StepFailure>().unwrap_or_default().0.map_or(Ok(()), Err)?;
        self.world.resource_mut::<Plan>().step += 1;
        Ok(report)
    }

    /// Writes `adapter/` for the first defenders, `adapters/<model>/` if there are other models, and
    /// what each attack has learnt.
    pub fn export(&mut self) -> Result<(), Problem> {
        let (plan, Learners(learners)): (&Plan, _) = (self.world.resource(), self.world.resource());
        for learner in learners {
            for folder in exports(plan, learner) {
                store::write_folder(&folder, |folder| learner.weights.export(folder))?;
            }
        }
        export_attacks(&plan.scenario, &plan.folder)
    }

    /// Makes the policies sample with the weights that were last exported, until the next step.
    pub fn use_exported(&mut self) -> Result<(), Problem> {
        let plan = self.world.resource::<Plan>().clone();
        change_policies(self.world, |learner, policy| {
            policy.use_exported(&exports(&plan, learner)[0])
        })
    }

    /// Writes a checkpoint after the steps that are done, unless there is one.
    pub fn checkpoint(&self) -> Result<(), Problem> {
        self.world.resource::<Metrics>().sync()?;
        let (plan, Learners(learners)): (&Plan, _) = (self.world.resource(), self.world.resource());
        if store::step_folder(&plan.folder, "checkpoints", plan.step).exists() {
            Ok(())
        } else {
            checkpoint::save(plan, plan.step, learners, self.world.resource())
        }
    }
}

impl Drop for TrainingRun<'_> {
    fn drop(&mut self) {
        let mut sides = self.world.query_filtered::<Entity, With<SideIndex>>();
        for entity in sides.iter(self.world).collect::<Vec<_>>() {
            self.world.despawn(entity);
        }
        self.world.remove_resource::<Plan>();
        self.world.remove_resource::<Recipe>();
        self.world.remove_resource::<Learners>();
        self.world.remove_resource::<Metrics>();
        self.world.remove_resource::<Opponents>();
        self.world.remove_resource::<Stopwatch>();
    }
}

/// The one or two folders that the weights of `learner` are exported to.
fn exports(plan: &Plan, learner: &Learner) -> Vec<PathBuf> {
    let defenders = plan.settings.sides.iter().find(|side| side.plays == SideKind::Defenders);
    let is_main = defenders.is_some_and(|side| side.model == learner.model);
    let is_alone =
        plan.settings.learners().count() == 1 && plan.scenario.team().models() == [&learner.model];
    let main = is_main.then(|| plan.folder.join("adapter"));
    let named = (!is_main || !is_alone).then(|| plan.folder.join("adapters").join(&*learner.model));
    main.into_iter().chain(named).collect()
}

pub(crate) fn memory_needed(world: &mut World, settings: &Grpo) -> Result<f64, Problem> {
    settings.learners().try_fold(0.0, |reserved, (_, side)| {
        let own = trainable(world, &side.model).and_then(|policy| policy.memory(side, reserved));
        Ok(reserved + own.map_err(|problem| problem.at(&side.place))?)
    })
}

fn start_learners(world: &mut World, plan: &Plan) -> Result<Vec<Learner>, Problem> {
    let mut learners = Vec::new();
    for (position, side) in plan.settings.learners() {
        let seed = plan.seed.named("lora").named(&side.model);
        let started = trainable(world, &side.model).and_then(|policy| {
            let rate_scale = if side.has_relative_rate() { policy.weight_scale()? } else { 1.0 };
            let start = || policy.start_training(side, seed);
            Ok((start()?, side.twin.is_some().then(start).transpose()?, rate_scale))
        });
        let (weights, original, rate_scale) = started.map_err(|problem| problem.at(&side.place))?;
        learners.push(Learner {
            model: side.model.clone(),
            side: SideIndex(position),
            weights,
            original,
            rate_scale,
            stats: None,
        });
    }
    Ok(learners)
}
