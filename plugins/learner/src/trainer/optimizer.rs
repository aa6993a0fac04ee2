//! The settings of an update: AdamW with PyTorch's defaults, after clipping the gradient's norm.

use inoculate_model::Step;
use serde::{Deserialize, Serialize};

use super::{
    error::{TrainError, require},
    stats::UpdateStats,
};

/// How a gradient is computed and turned into a step.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Optimizer {
    /// AdamW's decoupled weight decay.
    pub weight_decay: f64,
    /// A gradient with a larger global norm is scaled down to this.
    pub max_grad_norm: f64,
    /// How many distinct tokens' activations are held at once. It bounds memory, and changes the
    /// gradient only by rounding. `None` means 1,024, or on CUDA as many as the free memory allows.
    pub micro_batch_tokens: Option<usize>,
}

impl Default for Optimizer {
    fn default() -> Self {
        Self { weight_decay: 0.01, max_grad_norm: 1.0, micro_batch_tokens: None }
    }
}

impl Optimizer {
    /// Checks that the settings are in range.
    pub fn check(&self) -> Result<(), TrainError> {
        let Self { weight_decay: decay, max_grad_norm, micro_batch_tokens: tokens } = *self;
        require(decay >= 0.0 && decay.is_finite(), "`weight_decay` must be 0 or more", decay)?;
        require(max_grad_norm > 0.0, "`max_grad_norm` must be above 0", max_grad_norm)?;
        require(tokens != Some(0), "`micro_batch_tokens` must be above 0", 0)
    }

    /// The step to take along a gradient with these `stats`, if any.
    pub(crate) fn step(&self, stats: &UpdateStats, rate: f64) -> Result<Option<Step>, TrainError> {
        require(rate >= 0.0 && rate.is_finite(), "the learning rate must be 0 or more", rate)?;
        if !(stats.loss.is_finite() && stats.grad_norm.is_finite()) {
            return Err(TrainError::NotFinite("the loss or its gradient"));
        }
        let Self { weight_decay, max_grad_norm, .. } = *self;
        // With no gradient, momentum and decay would still move the weights, on no evidence.
        Ok((stats.grad_norm != 0.0).then_some(Step { rate, weight_decay, max_grad_norm }))
    }
}
