//! The traits that plugins implement, and the one call that registers each.
//!
//! A hook that needs a model asks for it with [`Models::ask`] and passes on the error with `?`.
//! The engine batches that request with all others, and runs the hook again once it is answered;
//! this time `ask` returns the reply. So hooks are plain functions, which must give the same
//! result for the same replies, and draw what is random from the seeds that they are given.

mod attack;
mod defense;
mod environment;
mod judge;
mod policy;
mod step;
mod topology;

use std::{any::Any, sync::Arc};

pub use attack::{Attack, Attempt, Payload, Try};
use bevy_app::App;
pub use defense::{Defense, Inspection, Permit, Response, Screening, ToolUse};
pub use environment::Environment;
pub use judge::{Conduct, Hearing, Judge};
pub use policy::{Answered, Fault, Policies, Policy, Provider, Reply, Request, Ticket, Trace};
use serde::de::DeserializeOwned;
pub use step::{Blame, Failure, Halt, Models, Step};
pub use topology::{Graph, Topology};

use crate::{
    Problem, Scenario, Task,
    config::{Extension, Registry},
};

/// A source of tasks.
pub trait Dataset: Send + Sync + 'static {
    /// The tasks of the split that is being loaded.
    fn tasks(&self) -> Result<Vec<Task>, Problem>;
}

/// The settings of a way to train. The engine only carries them to the plugin that knows the type.
pub trait Training: Any + Send + Sync {
    /// Refuses settings that do not fit the rest of the `scenario`.
    fn check(&self, scenario: &Scenario) -> Result<(), Problem>;
}

macro_rules! extensions {
    ($($method:ident: $extension:ident, $kind:literal;)*) => {
        $(impl Extension for dyn $extension {
            const KIND: &'static str = $kind;
        })*

        /// Lets scenarios name a type. Its settings are the fields that it deserializes.
        pub trait Register {
            $(#[doc = concat!("Registers one ", $kind, ", with a line `about` it for `list`.")]
            fn $method<T: $extension + DeserializeOwned>(&mut self, about: &'static str) -> &mut Self;)*
        }

        impl Register for App {
            $(fn $method<T: $extension + DeserializeOwned>(&mut self, about: &'static str) -> &mut Self {
                let mut registry = self.world_mut().get_resource_or_init::<Registry>();
                registry.add::<dyn $extension, T>(about, |it| Arc::new(it));
                self
            })*
        }
    };
}

extensions! {
    register_attack: Attack, "attack";
    register_dataset: Dataset, "dataset";
    register_defense: Defense, "defense";
    register_environment: Environment, "environment";
    register_judge: Judge, "judge";
    register_policy: Provider, "policy";
    register_topology: Topology, "topology";
    register_training: Training, "training method";
}
