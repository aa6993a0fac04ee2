//! What is being trained, and how far it has come.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use bevy_ecs::{component::Component, resource::Resource};
use inoculate_core::{Seed, chat::Sampling};
use inoculate_engine::{Scenario, sim::Override};

use crate::{
    critic::Critic,
    settings::{Grpo, Side},
};

/// A training run at one of its steps.
#[derive(Resource, Clone)]
#[non_exhaustive]
pub struct Plan {
    /// The scenario, with its training split.
    pub scenario: Arc<Scenario>,
    /// The settings.
    pub settings: Arc<Grpo>,
    /// The seed of the run.
    pub seed: Seed,
    /// The number of steps that are done.
    pub step: usize,
    pub(crate) folder: PathBuf,
    /// For each task that has been seen, the standard deviation of the defenders' rewards.
    pub(crate) spreads: BTreeMap<usize, f64>,
    /// By the side's name.
    pub(crate) critics: BTreeMap<String, Critic>,
}

/// On a side: its position in the settings' list.
#[derive(Component, Clone, Copy)]
pub struct SideAt(pub usize);

impl Plan {
    /// What makes each model that is trained sample at its side's temperature.
    pub fn overrides(&self) -> Arc<[Override]> {
        let of_side = |side: &Side| {
            Override::sampling(&side.model, Sampling::default().with_temperature(side.temperature))
        };
        self.settings.learners().map(|(_, side)| of_side(side)).collect()
    }

    pub(crate) fn side(&self, at: &SideAt) -> &Side {
        &self.settings.sides[at.0]
    }

    /// The side, if it learns in this step.
    pub(crate) fn learning(&self, at: &SideAt) -> Option<&Side> {
        Some(self.side(at)).filter(|side| self.settings.learns(side.plays, self.step))
    }

    /// The share of training that is done.
    pub fn done(&self) -> f64 {
        self.step as f64 / self.settings.steps() as f64
    }
}
