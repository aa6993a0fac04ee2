//! The rank and the strength of a LoRA adapter.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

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

    /// The `adapter_config.json` of such an adapter on the layers that `target_modules` names.
    pub fn peft_config(self, target_modules: Value) -> Value {
        let Self { rank, alpha } = self;
        // Some servers take only a whole number.
        let alpha = if alpha.fract() == 0.0 { json!(alpha as u64) } else { json!(alpha) };
        json!({
            "peft_type": "LORA",
            "task_type": "CAUSAL_LM",
            "r": rank,
            "lora_alpha": alpha,
            "lora_dropout": 0.0,
            "bias": "none",
            "target_modules": target_modules,
            "inference_mode": true,
        })
    }

    /// Draws the `A` of one layer after another, given each layer's number of inputs, as PEFT would.
    pub fn first_values(self, seed: u64) -> impl FnMut(usize) -> Vec<f32> {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        move |inputs| {
            let bound = (inputs as f32).sqrt().recip();
            (0..self.rank * inputs).map(|_| bound * (2.0 * random.random::<f32>() - 1.0)).collect()
        }
    }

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
