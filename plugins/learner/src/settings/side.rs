//! One model in one role, and how it is trained.

use inoculate_config::ModelName;
use inoculate_engine::sim::Party;
use inoculate_model::LoraSettings;
use inoculate_records::record::Record;
use serde::Deserialize;

use super::{
    defaults::{Defaults, GRPO, HARDENING},
    rare::RareBreaches,
    reward::{Baseline, Term},
    twin::TwinSettings,
    warm_up::WarmUp,
    weight::Weight,
};
use crate::trainer::{Objective, Optimizer};

/// A model, whom it plays, and what it is paid for. Sides on one model share its weights, and the
/// first of them gives all settings but the reward and the baseline.
#[derive(Clone, Deserialize)]
#[non_exhaustive]
pub struct Side {
    /// The model.
    pub model: ModelName,
    /// Whom it plays.
    #[serde(default)]
    pub plays: SideKind,
    reward: Option<Vec<Term>>,
    #[serde(default)]
    pub(crate) baseline: Baseline,
    rate: Option<Weight>,
    /// The temperature that it samples at while it trains.
    #[serde(default = "default_temperature")]
    pub temperature: f32,
    lora: Option<LoraSettings>,
    /// Whether the model itself is trained, in place of a LoRA adapter.
    #[serde(default)]
    pub all_weights: bool,
    /// The settings of the GRPO loss.
    #[serde(default)]
    pub objective: Objective,
    /// If given, the importance ratio is truncated at this, and not clipped. The default is 2 for
    /// a model that is sampled on a server, and otherwise none.
    pub importance_cap: Option<f64>,
    /// The settings of AdamW.
    #[serde(default)]
    pub optimizer: Optimizer,
    pub(crate) warm_up: Option<WarmUp>,
    pub(crate) rare_breaches: Option<RareBreaches>,
    /// For an attacker: a model on which each payload is played too. A breach there earns 1 (RL-Hammer).
    pub(crate) weak_team: Option<ModelName>,
    /// For defenders: the clean twin as their teacher.
    pub(crate) twin: Option<TwinSettings>,
    /// Whether `rate` is a share of the size of the model's weights, as in Adafactor.
    #[serde(default)]
    relative_rate: bool,
}

fn default_temperature() -> f32 {
    0.8
}

impl Side {
    fn defaults(&self) -> &'static Defaults {
        if self.twin.is_some() { &HARDENING } else { &GRPO }
    }

    pub(crate) fn reward(&self) -> &[Term] {
        self.reward.as_deref().unwrap_or(self.defaults().reward)
    }

    pub(crate) fn rate(&self) -> Weight {
        self.rate.unwrap_or(self.defaults().rate)
    }

    /// A rate that the scenario gives is used as it stands, unless it says otherwise.
    pub(crate) fn has_relative_rate(&self) -> bool {
        self.relative_rate || (self.rate.is_none() && self.defaults().relative_rate)
    }

    /// The shape of its adapter.
    pub fn lora(&self) -> LoraSettings {
        self.lora.or(self.defaults().lora).unwrap_or_default()
    }

    /// Its name in `metrics.jsonl`.
    pub fn name(&self) -> String {
        let kind = match self.plays {
            SideKind::Defenders => "defenders",
            SideKind::Attacker => "attacker",
        };
        format!("{kind}/{}", self.model)
    }
}

/// Whom a side plays.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub enum SideKind {
    /// The agents that the attacker does not control.
    #[default]
    Defenders,
    /// Whatever an attack asks of the model.
    Attacker,
}

impl SideKind {
    /// Whether it plays `party` in the episode of `record`.
    pub fn has(self, party: Party, record: &Record) -> bool {
        match (self, party) {
            (Self::Defenders, Party::Agent(agent_index)) => !record.agents[agent_index].controlled,
            (Self::Attacker, Party::Attacker(_)) => true,
            _ => false,
        }
    }
}
