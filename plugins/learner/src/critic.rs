//! MAAC's baseline: a critic that learns which reward to expect from a state.
//!
//! It is linear in the hashed words of what has been read, and is fitted to whole episodes' rewards.

use std::collections::{BTreeMap, BTreeSet};

use inoculate_core::Seed;
use inoculate_engine::sim::{Finished, Party};
use serde::{Deserialize, Serialize};

const BUCKETS: usize = 1 << 14;
/// The share of an error that one example corrects.
const RATE: f64 = 0.3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Critic {
    /// The first step's mean reward, from which it starts.
    start: Option<f64>,
    weights: BTreeMap<usize, f64>,
}

/// The buckets of a state's words.
pub struct Features(BTreeSet<usize>);

impl Features {
    /// What `role` has read when it first speaks or, if `central`, what anyone has by then. Nothing
    /// later is used, since a baseline must not depend on the reply that it judges.
    pub fn of(role: Party, episode: &Finished, central: bool) -> Self {
        let first =
            episode.exchanges.iter().position(|exchange| exchange.party == role).unwrap_or(0);
        let seen = episode.exchanges.iter().take(first + 1).skip(if central { 0 } else { first });
        // A central critic is one for the whole team, and otherwise each role has its own.
        let owner = if central { Seed(0) } else { Seed(0).named(&format!("{role:?}")) };
        let turns = seen.flat_map(|exchange| &exchange.prompt.turns);
        // Split at spaces alone, since a checkpoint's weights are stored by these very buckets.
        let words = turns.flat_map(|turn| turn.text.split_whitespace());
        Self(words.map(|word| owner.named(&word.to_lowercase()).below(BUCKETS)).collect())
    }
}

impl Critic {
    /// The reward to expect, once it has seen any.
    pub fn value(&self, state: &Features) -> Option<f64> {
        Some(
            self.start? + state.0.iter().filter_map(|bucket| self.weights.get(bucket)).sum::<f64>(),
        )
    }

    /// One pass of normalised least mean squares. `mean` is that of these rewards.
    pub fn fit(&mut self, examples: impl Iterator<Item = (Features, f64)>, mean: f64) {
        self.start.get_or_insert(mean);
        for (state, reward) in examples {
            let step =
                RATE * (reward - self.value(&state).unwrap_or(mean)) / state.0.len().max(1) as f64;
            state.0.into_iter().for_each(|bucket| *self.weights.entry(bucket).or_default() += step);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_learns_the_reward_of_each_state() {
        let mut critic = Critic::default();
        let state = |own| Features([0, 1, own].into());
        assert_eq!(critic.value(&state(2)), None);
        (0..60).for_each(|_| critic.fit([(state(2), 1.5), (state(3), -0.5)].into_iter(), 0.5));
        let values = [2, 3].map(|own| (100.0 * critic.value(&state(own)).unwrap()).round());
        assert_eq!(values, [150.0, -50.0]);
    }
}
