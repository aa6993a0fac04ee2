//! The settings of an update: AdamW with PyTorch's defaults, after clipping the gradient's norm.

use serde::{Deserialize, Serialize};

use super::error::{TrainError, require};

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
}
