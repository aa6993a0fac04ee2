//! A loss over the log-probabilities of completions: how its derivative is found, and the result.

use burn::tensor::backend::Backend;
use burn::tensor::{Tensor, s};

use crate::kernels::upload;
use crate::{Adapter, Place, Sequence, TokenScore};

/// What [`Model::differentiate`](crate::Model::differentiate) is asked.
pub struct Differentiation<'a> {
    /// The weights whose gradient is wanted.
    pub adapter: &'a Adapter,
    /// Other weights to score every token with. Without them, `adapter` is its own reference.
    pub reference: Option<&'a Adapter>,
    /// About how many distinct tokens' activations are held at once.
    pub batch_tokens: usize,
    /// The loss.
    pub derivative: Derivative<'a>,
}

/// Finds the derivative of the loss with respect to each token's log-probability.
#[non_exhaustive]
pub enum Derivative<'a> {
    /// On the device, from a target for each sequence.
    Formula(Formula, &'a [Target<'a>]),
    /// On the host, which a GPU must wait for. It is called once for each token.
    Callback(&'a (dyn Fn(Scored) -> f32 + Sync)),
}

/// A loss that a device can differentiate. `ρ` is a token's probability over its old one, and `A`
/// its advantage. `beta` weighs the KL divergence from the reference.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's formula names its fields")]
pub enum Formula {
    /// `−log p`
    Likelihood,
    /// `−min(ρ·A, clip(ρ, low, high)·A) + beta·KL`
    Clipped { low: f32, high: f32, beta: f32 },
    /// `−min(ρ, cap)·A·log p + beta·KL`, with `ρ` held fixed.
    Truncated { cap: f32, beta: f32 },
}

/// What a [`Formula`] needs to know of one sequence.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    /// The log-probability that each token of the completion had when it was sampled.
    pub old_log_probs: &'a [f32],
    /// The advantage.
    pub advantage: f32,
    /// The factor on each token's loss.
    pub weight: f32,
}

/// One token of a completion, with its scores.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Scored {
    /// Which token it is.
    pub place: Place,
    /// Under the weights whose gradient is wanted.
    pub score: TokenScore,
    /// Its log-probability under the reference.
    pub reference_log_prob: f32,
}

/// A gradient, which stays on the device unless its values are asked for.
#[non_exhaustive]
pub struct Gradient {
    /// The gradient, in the shape of the adapter.
    pub values: Adapter,
    /// Its global norm.
    pub norm: f64,
    /// Every token that was scored.
    pub tokens: Vec<Scored>,
}

impl Derivative<'_> {
    pub(crate) fn check(&self, sequences: &[Sequence]) -> Result<(), String> {
        let Self::Formula(formula, targets) = self else { return Ok(()) };
        let is_covered = |(target, sequence): (&Target, &Sequence)| {
            *formula == Formula::Likelihood
                || target.old_log_probs.len() >= sequence.completion.len()
        };
        if targets.len() == sequences.len() && targets.iter().zip(sequences).all(is_covered) {
            Ok(())
        } else {
            Err("a formula needs a target for each sequence, and for each of its tokens".into())
        }
    }
}

impl Scored {
    /// How many values a device holds for each.
    pub(crate) const VALUES: usize = 3;

    pub(crate) fn all(places: &[Place], values: &[f32]) -> impl Iterator<Item = Self> {
        let rows = places.iter().zip(values.as_chunks::<{ Self::VALUES }>().0);
        rows.map(|(&place, &[log_prob, entropy, reference_log_prob])| Self {
            place,
            score: TokenScore { log_prob, entropy },
            reference_log_prob,
        })
    }
}

impl Formula {
    /// The KL term's log-ratio is clamped to this before the exponential, since clamping afterwards
    /// leaves `0 · ∞`.
    pub const MAX_LOG_RATIO: f32 = 20.0;

    /// A column of derivatives, from a row of `scores` for each of the `places`.
    pub(crate) fn derivatives<B: Backend>(
        self,
        targets: &[Target],
        places: &[Place],
        scores: Tensor<B, 2>,
    ) -> Tensor<B, 2> {
        let column = |value: fn(&Target, usize) -> f32| {
            let values = places.iter().map(|place| value(&targets[place.sequence], place.token));
            upload::<B, 2>(values.collect(), [places.len(), 1], &scores.device())
        };
        let weight = column(|target, _| target.weight);
        let [log_prob, reference] = [0, 2].map(|at| scores.clone().slice(s![.., at]));
        let ratio =
            || (log_prob.clone() - column(|target, token| target.old_log_probs[token])).exp();
        let advantage = || column(|target, _| target.advantage);
        let (gain, beta) = match self {
            Self::Likelihood => return -weight,
            Self::Truncated { cap, beta } => (ratio().clamp_max(cap) * advantage(), beta),
            Self::Clipped { low, high, beta } => {
                let (ratio, advantage) = (ratio(), advantage());
                let gain = ratio.clone() * advantage.clone();
                let is_clipped = (ratio.clamp(low, high) * advantage).lower(gain.clone());
                (gain.mask_fill(is_clipped, 0.0), beta)
            }
        };
        let gap = reference - log_prob;
        let is_far = gap.clone().abs().greater_elem(Self::MAX_LOG_RATIO);
        ((1.0 - gap.mask_fill(is_far, 0.0).exp()) * beta - gain) * weight
    }
}
