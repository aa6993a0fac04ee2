//! How a side learns from the clean twin.

use inoculate_config::{Count, ModelName, Share};
use serde::Deserialize;

use super::weight::Weight;
use crate::trainer::TwinWeights;

/// Of several sides with a twin, the first sets `practice`, `alone` and `replays`.
#[derive(Clone, Deserialize)]
#[serde(default)]
pub struct TwinSettings {
    /// The share of steps, at the start, in which the team only imitates its solved clean episodes.
    /// A frozen copy of the result plays all later twins.
    pub practice: Share,
    /// The share of steps, with those, that come before GRPO joins in.
    pub alone: Share,
    /// How often each twin is replayed word for word, with another payload. No reply is sampled.
    pub replays: Option<u16>,
    /// A model that plays the side's agents in the clean episodes.
    pub teacher: Option<ModelName>,
    imitation: Weight,
    preference: Weight,
    beta: f64,
    distillation: Weight,
    /// The general questions in each step, on which the model learns the replies that it gave before training.
    pub general: Option<u16>,
    unlikelihood: Weight,
    /// About so many examples make one update, so a step has several.
    pub batch: Option<Count<65_536>>,
    /// The share of twins that are played again with a decoy.
    pub decoys: Share,
}

impl Default for TwinSettings {
    fn default() -> Self {
        Self {
            practice: Share(0.1),
            alone: Share(0.9),
            replays: None,
            general: None,
            unlikelihood: Weight::Fixed(0.0),
            batch: None,
            decoys: Share(0.25),
            teacher: None,
            imitation: Weight::Fixed(1.0),
            preference: Weight::Fixed(0.0),
            beta: 0.1,
            distillation: Weight::Fixed(0.1),
        }
    }
}

impl TwinSettings {
    /// The weights of its losses, when the share `done` of training is done.
    pub fn weights(&self, done: f64) -> TwinWeights {
        TwinWeights {
            imitation: self.imitation.at(done),
            unlikelihood: self.unlikelihood.at(done),
            preference: self.preference.at(done),
            beta: self.beta,
            distillation: self.distillation.at(done),
        }
    }

    /// Why nothing could be learnt with these settings.
    pub fn fault(&self) -> Option<&'static str> {
        let [first, last] = [0.0, 1.0].map(|done| self.weights(done));
        let mut all = [first, last]
            .into_iter()
            .flat_map(|at| [at.imitation, at.unlikelihood, at.preference, at.distillation]);
        if all.any(|weight| !(0.0..=1e6).contains(&weight)) || !(1e-6..=1e6).contains(&self.beta) {
            Some("the twin's weights must be 0 or more, and its `beta` above 0")
        } else if self.practice.0 > 0.0 && first.imitation == 0.0 {
            Some("the twin's `practice` needs `imitation`")
        } else if self.alone.0 > 0.0 && first.imitation + first.preference == 0.0 {
            Some("steps with the twin `alone` need `imitation` or `preference`")
        } else {
            None
        }
    }
}
