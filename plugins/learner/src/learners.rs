//! The models in training, and the failure that stops a step.

use bevy_ecs::resource::Resource;
use inoculate_config::ModelName;
use inoculate_core::Problem;

use crate::{
    plan::{Plan, SideAt},
    trainable::Weights,
    trainer::UpdateStats,
};

/// One for each model that a side names.
#[derive(Resource)]
pub struct Learners(pub Vec<Learner>);

/// A model in training.
pub struct Learner {
    pub model: ModelName,
    /// The first side on this model, whose settings it follows.
    pub side: SideAt,
    pub weights: Box<dyn Weights>,
    /// If its side has a twin: the weights that it came with, which teach what practice has spoilt.
    pub original: Option<Box<dyn Weights>>,
    /// What its side's `rate` is multiplied by.
    pub rate_scale: f64,
    /// Of this step, if it learnt in it.
    pub stats: Option<UpdateStats>,
}

impl Learner {
    /// The learning rate of the step that `plan` is at.
    pub fn rate(&self, plan: &Plan) -> f64 {
        self.rate_scale * plan.side(&self.side).rate.at(plan.done())
    }
}

/// The first failure among the systems of one step.
#[derive(Resource, Default)]
pub struct StepFailure(pub Option<Problem>);

impl StepFailure {
    /// Does `work`, unless something has failed: a bad step must not reach a checkpoint.
    pub fn attempt(&mut self, work: impl FnOnce() -> Result<(), Problem>) {
        if self.0.is_none() {
            self.0 = work().err();
        }
    }
}
