//! The models in training.

use bevy_ecs::{
    resource::Resource,
    world::{Mut, World},
};
use inoculate_config::ModelName;
use inoculate_core::Problem;

use crate::{
    plan::{Plan, SideIndex},
    trainable::{TrainablePolicy, Weights, trainable},
    trainer::UpdateStats,
};

/// One for each model that a side names.
#[derive(Resource)]
pub struct Learners(pub Vec<Learner>);

/// A model in training.
pub struct Learner {
    pub model: ModelName,
    /// The first side on this model, whose settings it follows.
    pub side: SideIndex,
    pub weights: Box<dyn Weights>,
    /// If its side has a twin: the weights that it came with, which teach what practice has spoilt.
    pub original: Option<Box<dyn Weights>>,
    /// What its side's `rate` is multiplied by.
    pub rate_scale: f64,
    /// The statistics of this step's update, if it had one.
    pub stats: Option<UpdateStats>,
}

impl Learner {
    /// The learning rate of the step that `plan` is at.
    pub fn rate(&self, plan: &Plan) -> f64 {
        self.rate_scale * plan.side(&self.side).rate().at(plan.done())
    }
}

/// Makes each learner's policy sample with its newest weights.
pub fn use_newest_weights(world: &mut World) -> Result<(), Problem> {
    change_policies(world, |learner, policy| policy.use_weights(&*learner.weights))
}

/// Changes the policy of each learner. Its caches are freed first: an update needs the memory,
/// and a resumed run must compute in the same batches as an unbroken one.
pub fn change_policies(
    world: &mut World,
    change: impl Fn(&Learner, &mut dyn TrainablePolicy) -> Result<(), Problem>,
) -> Result<(), Problem> {
    world.resource_scope(|world, learners: Mut<Learners>| {
        learners.0.iter().try_for_each(|learner| {
            let policy = trainable(world, &learner.model)?;
            policy.free_caches();
            change(learner, policy)
        })
    })
}
