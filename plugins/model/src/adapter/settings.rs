//! The rank and the strength of a LoRA adapter.

use serde::{Deserialize, Serialize};

use crate::ModelError;

/// The size of an adapter. A layer computes `x·W + (alpha / rank)·(x·A)·B`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LoraSettings {
    /// The inner width of the two matrices.
    pub rank: usize,
    /// The strength of the adapter's contribution.
    pub alpha: f32,
}

impl Default for LoraSettings {
    fn default() -> Self {
        Self { rank: 8, alpha: 16.0 }
    }
}

impl LoraSettings {
    const MAX_RANK: usize = 1024;

    /// Checks that the settings are in range.
    pub fn check(&self) -> Result<(), ModelError> {
        let Self { rank, alpha } = *self;
        let problem = if !(1..=Self::MAX_RANK).contains(&rank) {
            format!("the LoRA rank must be from 1 to {}, but is {rank}", Self::MAX_RANK)
        } else if !(alpha > 0.0 && alpha.is_finite()) {
            format!("the LoRA alpha must be above 0, but is {alpha}")
        } else {
            return Ok(());
        };
        Err(ModelError::Invalid(problem))
    }
}
