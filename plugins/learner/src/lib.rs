//! Trains the models of a scenario, with GRPO or with a [`Recipe`] of other parts.
//!
//! A step has three parts: a [`Player`] plays groups of episodes, an [`ExampleMaker`] turns their
//! rewarded replies into examples, and the weights descend a [`Loss`]. The [`Learn`] schedule shows
//! them in order. Plain GRPO is in `grpo`, and the default recipe, which imitates the clean twin, in
//! `hardening`. Defenders and attackers are *sides*, trained by the same code. All agents on one model
//! share its weights, and are told apart only by their roles.

mod batch;
mod chats;
mod checkpoint;
mod closeness;
mod critic;
pub mod edits;
mod examples;
mod grpo;
mod hardening;
mod learners;
mod local;
mod memory;
mod method;
mod plan;
mod play;
mod recipe;
mod replies;
mod report;
mod run;
mod schedule;
mod settings;
mod stopwatch;
mod tensorboard;
mod trainable;
pub mod trainer;
mod update;
mod warm_up;
mod warnings;

pub use batch::{Batch, Group, Twin};
use bevy_app::{App, Plugin};
pub use examples::{AllSamples, ExampleMaker, Sample};
use inoculate_engine::extend::Register;
use inoculate_local::LocalPolicy;
pub use inoculate_model::LoraSettings;
use inoculate_torch::TorchModel;
pub use plan::Plan;
pub use play::{Groups, Player};
pub use recipe::Recipe;
pub use report::{SideReport, StepReport};
pub use run::TrainingRun;
pub use schedule::{Learn, LearnSystems};
pub use settings::{Grpo, Side, SideKind};
pub use trainable::{RegisterTrainable, TrainablePolicy, Weights};
#[doc(inline)]
pub use trainer::{
    CrossEntropy, Example, Loss, Objective, Optimizer, Reduction, ScoredBy, Token, TokenLoss,
    UpdateStats,
};

/// Adds the [`Learn`] schedule, and lets scenarios say `train: Grpo(...)`.
pub struct LearnerPlugin;

impl Plugin for LearnerPlugin {
    fn build(&self, app: &mut App) {
        app.add_schedule(schedule::schedule())
            .register_trainable::<LocalPolicy>()
            .register_trainable::<LocalPolicy<TorchModel>>()
            .register_training::<Grpo>(
                "Group-relative policy optimisation, for defenders and attackers",
            );
    }
}
