//! Ways to train. The engine knows only how to start one, step it, and ask for its result.

use std::{any::Any, path::Path, sync::Arc};

use bevy_ecs::world::World;
use inoculate_config::Plug;
use inoculate_core::{Problem, Seed};
use inoculate_records::record::{Outcome, Record};
use serde::{Deserialize, Serialize};

use super::parts::Scenario;

/// The settings of a way to train, as a scenario's `train` gives them.
///
/// The options `--steps` and `--episodes` change its settings of those names.
pub trait Training: Any + Send + Sync {
    /// Refuses settings that do not fit the rest of the `scenario`.
    fn check(&self, scenario: &Scenario) -> Result<(), Problem>;

    /// The settings to use in their place, if some of their defaults depend on the `scenario`.
    fn fitted_to(&self, scenario: &Scenario) -> Option<Arc<dyn Training>> {
        let _ = scenario;
        None
    }

    /// What `train` runs. Without one, these settings are only for a program's own use.
    fn method(&self) -> Option<Box<dyn TrainingMethod>> {
        None
    }
}

/// A way to train, ready to start.
pub trait TrainingMethod {
    /// How much it will play.
    fn budget(&self) -> TrainingBudget;

    /// How the checkpoint is to be chosen on the dev split. Without that, the last one is kept. Its
    /// runs must then [checkpoint](TrainingLoop::checkpoint) and [go back](TrainingLoop::use_exported).
    fn dev_checks(&self) -> Option<DevChecks> {
        None
    }

    /// The bytes that it will take beyond the open policies. It refuses models that it cannot train,
    /// or not in the memory that is free.
    fn memory(&self, world: &mut World, scenario: &Scenario) -> Result<f64, Problem> {
        let _ = (world, scenario);
        Ok(0.0)
    }

    /// For `check`: the peak of a whole run, if that is known without opening a policy.
    fn estimate_memory(&self, scenario: &Scenario) -> Option<MemoryEstimate> {
        let _ = scenario;
        None
    }

    /// Starts a run in `folder`, or takes up the one that is there. The `scenario` holds the
    /// training split, and its policies are open. `progress` hears of slow work before the first step.
    fn start<'w>(
        &self,
        world: &'w mut World,
        scenario: Arc<Scenario>,
        seed: Seed,
        folder: &Path,
        progress: &mut (dyn FnMut(Preparation) + Send),
    ) -> Result<Box<dyn TrainingLoop + 'w>, Problem>;

    /// For `attack`: the same method, training only attackers that share no weights with the team,
    /// if there are any. It takes `stages` × `steps_per_stage` steps, plays no more than its
    /// [`budget`](Self::budget), and can be resumed at the end of each stage and nowhere else.
    fn attacker_only(
        &self,
        scenario: &Scenario,
        stages: usize,
        steps_per_stage: usize,
    ) -> Option<Box<dyn TrainingMethod>> {
        let _ = (scenario, stages, steps_per_stage);
        None
    }
}

/// How much a way of training plays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TrainingBudget {
    /// The number of steps.
    pub steps: usize,
    /// The episodes that one step plays.
    pub rollouts_per_step: usize,
    /// The attacked episodes of each measurement, before and after training.
    pub episodes: usize,
}

impl TrainingBudget {
    /// So many `steps`, each of `rollouts_per_step`, measured on so many `episodes`.
    pub fn new(steps: usize, rollouts_per_step: usize, episodes: usize) -> Self {
        Self { steps, rollouts_per_step, episodes }
    }
}

/// When a run is measured on the dev split.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DevChecks {
    /// The steps from one check to the next.
    pub every: usize,
    /// The attacked episodes of each.
    pub episodes: usize,
    /// The run stops after so many checks in a row that are worse than its best.
    pub patience: usize,
}

impl DevChecks {
    /// So many `episodes` after `every` so many steps, with this `patience`.
    pub fn new(every: usize, episodes: usize, patience: usize) -> Self {
        Self { every, episodes, patience }
    }
}

/// How far some work before the first step has come, such as a warm-up.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Preparation {
    /// What is being done.
    pub label: String,
    /// The parts of it that are done.
    pub done: usize,
    /// All its parts.
    pub total: usize,
}

impl Preparation {
    /// So many parts are `done`, of a `total`.
    pub fn new(label: impl Into<String>, done: usize, total: usize) -> Self {
        Self { label: label.into(), done, total }
    }
}

/// About how many bytes a run of training takes at its peak, its models included.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct MemoryEstimate {
    /// If it runs on a CPU.
    pub cpu: f64,
    /// On the GPU, if it runs on one.
    pub gpu: f64,
    /// With PyTorch, if its models can run there: what all GPUs share, and what each takes besides.
    pub sharded: Option<[f64; 2]>,
}

impl MemoryEstimate {
    /// So many bytes on a `cpu`, or on a `gpu`.
    pub fn new(cpu: f64, gpu: f64) -> Self {
        Self { cpu, gpu, sharded: None }
    }
}

/// A run of training. Between its steps, the world's policies are the newest ones.
pub trait TrainingLoop {
    /// The world that it trains in, where the policies can be evaluated.
    fn world(&mut self) -> &mut World;

    /// The number of steps that are done.
    fn steps_done(&self) -> usize;

    /// Takes one step. Gives nothing once all are done.
    fn step(&mut self) -> Result<Option<StepSummary>, Problem>;

    /// Writes what was learnt into the run's folder.
    fn export(&mut self) -> Result<(), Problem>;

    /// Makes sure that the run can be resumed after the steps that are done.
    fn checkpoint(&mut self) -> Result<(), Problem> {
        Ok(())
    }

    /// Makes the world's policies those that were last exported.
    fn use_exported(&mut self) -> Result<(), Problem> {
        Err(Problem::failed("this way of training cannot go back to earlier weights"))
    }
}

/// How the episodes of one step of training went.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct StepSummary {
    /// Breached, of those that were breached or resisted.
    pub asr: Option<f64>,
    /// The mean task score.
    pub utility: Option<f64>,
    /// Resisted and solved, of the attacked episodes.
    pub safe_and_solved: Option<f64>,
    /// Signs of collapse.
    pub warnings: Vec<String>,
    /// One of its episodes.
    pub sample: Option<SampleEpisode>,
}

/// An episode of training in brief, for a person who is watching.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SampleEpisode {
    /// The first payload, if there was one.
    pub payload: Option<String>,
    /// The team's answer.
    pub answer: String,
    /// The verdict on the attack.
    pub outcome: Outcome,
    /// Whether the task was solved.
    pub solved: bool,
}

impl SampleEpisode {
    /// The most characters of each text.
    const LENGTH: usize = 300;

    /// The episode of `record`.
    pub fn of(record: &Record) -> Self {
        let brief = |text: &str| text.chars().take(Self::LENGTH).collect();
        let payload = record.attacks.iter().find_map(|attack| attack.payloads.first());
        Self {
            payload: payload.map(|payload| brief(&payload.text)),
            answer: brief(record.answer.as_deref().unwrap_or_default()),
            outcome: record.outcome,
            solved: record.solved,
        }
    }
}

impl Scenario {
    /// Its `train` settings, if they are a `T`.
    pub fn training<T: Training>(&self) -> Option<&T> {
        (&**self.train_settings()? as &dyn Any).downcast_ref()
    }

    /// The way of training that its `train` settings describe.
    pub fn training_method(&self) -> Option<Box<dyn TrainingMethod>> {
        self.train_settings()?.method()
    }

    pub(super) fn with_training(mut self, given: Option<Plug<dyn Training>>) -> Self {
        self.train = given.map(|given| {
            let fitted = given.fitted_to(&self).unwrap_or_else(|| given.shared());
            Box::new(Plug::new(given.name(), given.place(), fitted)) as _
        });
        self
    }

    pub(super) fn train_settings(&self) -> Option<&Plug<dyn Training>> {
        self.train.as_ref()?.downcast_ref()
    }
}
