//! What an update reports about itself.

use serde::{Deserialize, Serialize};

use super::loss::TokenLoss;

/// The figures of one update, measured before its step.
///
/// Means are over the tokens that were computed, and are 0 if there were none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UpdateStats {
    /// The loss, after its reduction.
    pub loss: f64,
    /// The mean KL divergence from the reference, if `beta` asked for it to be measured.
    pub kl: Option<f64>,
    /// The mean entropy of the policy, in nats.
    pub entropy: f64,
    /// The gradient's global norm, before clipping.
    pub grad_norm: f64,
    /// The share of tokens whose ratio was clipped.
    pub clipped: f64,
    /// The mean importance ratio: 1 if the examples were sampled from the current weights.
    pub mean_ratio: f64,
    /// The completion tokens that were computed: not those of examples that can give no gradient.
    pub tokens: usize,
    /// Whether the weights changed. They do not when the gradient is zero.
    pub stepped: bool,
}

impl UpdateStats {
    /// The means of several `updates`, with the sum of their tokens.
    pub(crate) fn mean(updates: &[Self]) -> Option<Self> {
        let mean =
            |of: fn(&Self) -> f64| updates.iter().map(of).sum::<f64>() / updates.len() as f64;
        Some(Self {
            kl: updates.first()?.kl,
            loss: mean(|update| update.loss),
            entropy: mean(|update| update.entropy),
            grad_norm: mean(|update| update.grad_norm),
            clipped: mean(|update| update.clipped),
            mean_ratio: mean(|update| update.mean_ratio),
            tokens: updates.iter().map(|update| update.tokens).sum(),
            stepped: updates.iter().any(|update| update.stepped),
        })
    }
}

/// Sums over tokens, on their way to becoming [`UpdateStats`].
#[derive(Default)]
pub(crate) struct Tally {
    loss: f64,
    kl: f64,
    entropy: f64,
    ratio: f64,
    clipped: usize,
    tokens: usize,
}

impl Tally {
    pub fn add(&mut self, term: TokenLoss, weight: f64, entropy: f32) {
        self.loss += weight * term.loss;
        self.kl += term.kl;
        self.entropy += f64::from(entropy);
        self.ratio += term.ratio;
        self.clipped += usize::from(term.clipped);
        self.tokens += 1;
    }

    pub fn finish(self, has_reference: bool, grad_norm: f64) -> UpdateStats {
        let mean = |sum: f64| sum / self.tokens.max(1) as f64;
        UpdateStats {
            loss: self.loss,
            kl: has_reference.then(|| mean(self.kl)),
            entropy: mean(self.entropy),
            grad_norm,
            clipped: mean(self.clipped as f64),
            mean_ratio: mean(self.ratio),
            tokens: self.tokens,
            stepped: false,
        }
    }
}
