//! The models in training, and the failure that stops a step.

use bevy_ecs::resource::Resource;
use inoculate_engine::{Problem, config::ModelName};

use crate::{plan::SideAt, trainable::Weights, trainer::UpdateStats};

/// One for each model that a side names.
#[derive(Resource)]
pub struct Learners(pub Vec<Learner>);

/// A model in training.
pub struct Learner {
    pub model: ModelName,
    /// The first side on this model, whose settings it follows.
    pub side: SideAt,
    pub weights: Box<dyn Weights>,
    /// Of this step, if it learnt in it.
    pub stats: Option<UpdateStats>,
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
