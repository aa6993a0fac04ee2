//! AdamW with PyTorch's defaults, after clipping the gradient's global norm.
//!
//! An adapter is small, so this runs on the host for every device, in one fixed order.

use serde::{Deserialize, Serialize};

use super::error::{TrainError, require};

const BETA_1: f64 = 0.9;
const BETA_2: f64 = 0.999;
const EPSILON: f64 = 1e-8;

/// How a gradient is computed and turned into a step.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Optimizer {
    /// AdamW's decoupled weight decay.
    pub weight_decay: f64,
    /// A gradient with a larger global norm is scaled down to this.
    pub max_grad_norm: f64,
    /// How many distinct tokens' activations are held at once. It bounds memory, and changes the
    /// gradient only by rounding.
    pub micro_batch_tokens: usize,
}

impl Default for Optimizer {
    fn default() -> Self {
        Self { weight_decay: 0.01, max_grad_norm: 1.0, micro_batch_tokens: 1024 }
    }
}

/// What AdamW remembers, laid out as the adapter's values are.
#[derive(Clone)]
pub(super) struct Moments {
    pub steps: u64,
    pub mean: Vec<f32>,
    pub mean_square: Vec<f32>,
}

impl Moments {
    pub fn zeros(count: usize) -> Self {
        Self { steps: 0, mean: vec![0.0; count], mean_square: vec![0.0; count] }
    }
}

pub(super) fn norm(gradient: &[f32]) -> f64 {
    gradient.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt()
}

impl Optimizer {
    /// Checks that the settings are in range.
    pub fn check(&self) -> Result<(), TrainError> {
        let Self { weight_decay: decay, max_grad_norm, micro_batch_tokens: tokens } = *self;
        require(decay >= 0.0 && decay.is_finite(), "`weight_decay` must be 0 or more", decay)?;
        require(max_grad_norm > 0.0, "`max_grad_norm` must be above 0", max_grad_norm)?;
        require(tokens > 0, "`micro_batch_tokens` must be above 0", tokens)
    }

    pub(super) fn step(
        &self,
        weights: &mut [f32],
        moments: &mut Moments,
        gradient: &[f32],
        learning_rate: f64,
    ) {
        moments.steps += 1;
        let clip = (self.max_grad_norm / (norm(gradient) + 1e-6)).min(1.0);
        let unbias = |beta: f64| (1.0 - beta.powf(moments.steps as f64)).recip();
        let (unbias_mean, unbias_square) = (unbias(BETA_1), unbias(BETA_2));
        let kept = 1.0 - learning_rate * self.weight_decay;

        let moments = moments.mean.iter_mut().zip(&mut moments.mean_square);
        for ((weight, &gradient), (mean, square)) in weights.iter_mut().zip(gradient).zip(moments) {
            let gradient = clip * f64::from(gradient);
            let m = BETA_1 * f64::from(*mean) + (1.0 - BETA_1) * gradient;
            let v = BETA_2 * f64::from(*square) + (1.0 - BETA_2) * gradient * gradient;
            let direction = m * unbias_mean / ((v * unbias_square).sqrt() + EPSILON);
            *weight = (kept * f64::from(*weight) - learning_rate * direction) as f32;
            (*mean, *square) = (m as f32, v as f32);
        }
    }
}
