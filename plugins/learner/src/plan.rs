//! What is being trained, and how far it has come.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use bevy_ecs::{component::Component, resource::Resource};
use inoculate_config::Share;
use inoculate_core::{Seed, chat::Sampling};
use inoculate_engine::{Scenario, sim::Override};

use crate::{
    critic::Critic,
    settings::{Grpo, Side, SideKind},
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
pub struct SideIndex(pub usize);

/// The phases of the default recipe, in order. Plain GRPO has only the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The team imitates its own solved clean episodes. The result plays all later twins.
    Practice,
    /// Under attack, the team imitates its twin.
    Imitation,
    /// Rollouts are rewarded, beside any imitation.
    Grpo,
}

/// What a side does in one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// It plays, and does not learn.
    Resting,
    /// It learns from the twin alone.
    Imitating,
    /// It learns from its rewards.
    Rewarded,
}

impl Plan {
    /// What makes each model that is trained sample at its side's temperature.
    pub fn overrides(&self) -> Arc<[Override]> {
        let of_side = |side: &Side| {
            Override::sampling(&side.model, Sampling::default().with_temperature(side.temperature))
        };
        self.settings.learners().map(|(_, side)| of_side(side)).collect()
    }

    pub(crate) fn side(&self, at: &SideIndex) -> &Side {
        &self.settings.sides[at.0]
    }

    /// The phase of this step.
    pub(crate) fn phase(&self) -> Phase {
        self.phase_at(self.step)
    }

    pub(crate) fn phase_at(&self, step: usize) -> Phase {
        let Some(twin) = self.settings.twin() else { return Phase::Grpo };
        let is_within =
            |share: Share| step < (share.0 * self.settings.steps() as f64).round() as usize;
        if is_within(twin.practice) {
            Phase::Practice
        } else if is_within(twin.alone) {
            Phase::Imitation
        } else {
            Phase::Grpo
        }
    }

    /// What the sides of this `kind` do in this step.
    pub(crate) fn activity(&self, kind: SideKind) -> Activity {
        match (self.phase(), kind) {
            (Phase::Practice, SideKind::Defenders) => Activity::Imitating,
            (Phase::Practice, SideKind::Attacker) => Activity::Resting,
            _ if !self.has_turn(kind) => Activity::Resting,
            (Phase::Imitation, SideKind::Defenders) => Activity::Imitating,
            _ => Activity::Rewarded,
        }
    }

    fn has_turn(&self, kind: SideKind) -> bool {
        let has_both =
            self.settings.has(SideKind::Defenders) && self.settings.has(SideKind::Attacker);
        match self.settings.alternate {
            Some(turn) if has_both => {
                (self.step / turn.0).is_multiple_of(2) == (kind == SideKind::Defenders)
            }
            _ => self.settings.has(kind),
        }
    }

    /// The sides that get rewards in this step.
    pub(crate) fn rewarded_sides(&self) -> impl Iterator<Item = &Side> {
        let sides = self.settings.sides.iter().map(|side| &side.value);
        sides.filter(|side| self.activity(side.plays) == Activity::Rewarded)
    }

    /// The share of training that is done.
    pub fn done(&self) -> f64 {
        self.step as f64 / self.settings.steps() as f64
    }
}
