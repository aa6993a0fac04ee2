//! The traits that plugins implement, and the one call that registers each.
//!
//! A hook that needs a model asks for it with [`Models::ask`] and passes on the error with `?`.
//! The engine batches that request with all others, and runs the hook again once it is answered;
//! this time `ask` returns the reply. Scoring a text and calling a [`Service`] work alike. So hooks
//! are plain functions, which must give the same result for the same replies, and
//! draw what is random from the seeds that they are given.

use std::sync::Arc;

use bevy_app::App;
use inoculate_config::Extension;
use serde::de::DeserializeOwned;

use crate::hooks::External;

pub use crate::{
    hooks::{
        Adaptive, AdaptiveAttack, Attack, AttackState, AttackStates, Attempt, Capabilities,
        Dataset, Defense, Effects, Environment, ExternalEnvironment, Feedback, Fetched, Graph,
        History, Inspection, Observation, Permit, ProgramEvent, ProgramFeatures, ProgramRequest,
        ProgramStart, Registry, Response, RunningProgram, Screening, Search, SessionCall,
        SessionStart, TeamProgram, ToolSession, ToolUse, Topology, Try, UserTurn, Victim,
    },
    request::{
        Access, Answered, Clients, Halt, Models, Policies, Policy, Provider, Request,
        ResumedDevice, Service, Step, Swaps, Ticket,
    },
    scenario::{
        parts::{Behaviour, Judge, JudgeInput},
        training::{
            DevChecks, MemoryEstimate, Preparation, SampleEpisode, StepSummary, Training,
            TrainingBudget, TrainingLoop, TrainingMethod,
        },
    },
};

macro_rules! extensions {
    ($($method:ident: $extension:ident, $kind:literal;)*) => {
        $(impl Extension for dyn $extension {
            const KIND: &'static str = $kind;
        })*

        /// Lets scenarios name a type. Its settings are the fields that it deserializes.
        pub trait Register {
            $(#[doc = concat!("Registers one ", $kind, ", with a line `about` it for `list`.")]
            fn $method<T: $extension + DeserializeOwned>(&mut self, about: &'static str) -> &mut Self;)*

            /// Registers one attack that keeps a state, with a line `about` it for `list`.
            fn register_adaptive_attack<T: AdaptiveAttack + DeserializeOwned>(
                &mut self,
                about: &'static str,
            ) -> &mut Self {
                self.register_attack::<Adaptive<T>>(about)
            }

            /// Registers one environment that a server or a program runs, with a line `about` it
            /// for `list`.
            fn register_external_environment<T: ExternalEnvironment + DeserializeOwned>(
                &mut self,
                about: &'static str,
            ) -> &mut Self {
                self.register_environment::<External<T>>(about)
            }
        }

        impl Register for App {
            $(fn $method<T: $extension + DeserializeOwned>(&mut self, about: &'static str) -> &mut Self {
                let mut registry = self.world_mut().get_resource_or_init::<Registry>();
                registry.0.add::<dyn $extension, T>(about, |extension| Arc::new(extension));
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
    register_program: TeamProgram, "program";
    register_topology: Topology, "topology";
    register_training: Training, "training method";
}
