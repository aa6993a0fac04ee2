//! Estimates the memory that training will need, before it starts.

use std::fs;

use inoculate_engine::Problem;
use inoculate_model::{Device, Model};

use crate::settings::Side;

const GB: f64 = 1e9;

/// What one model needs beyond its loaded weights, in bytes.
#[derive(Debug, PartialEq)]
pub struct Needs {
    /// The sampler's cache and, on a CPU, the transposed weights of the backward pass.
    fixed: f64,
    activations: f64,
    /// The adapter, its reference, its gradient and the optimiser's moments.
    adapter: f64,
    all_weights: bool,
}

impl Needs {
    pub fn of(model: &Model, side: &Side) -> Self {
        let config = model.config();
        let [vocabulary, layers, hidden, inner] =
            [config.vocab_size, config.layers, config.hidden_size, config.intermediate_size]
                .map(|size| size as f64);
        let weights = vocabulary * hidden + layers * hidden * (3.0 * hidden + 3.0 * inner);
        let cache = (12_288.0 * layers * hidden * 4.0 * 2.0 / 3.0).min(2.0 * GB);
        Self {
            // A GPU's cache grows by doubling, and so is briefly held twice.
            fixed: if model.device().is_gpu() { 4.0 * GB } else { 2.0 * weights + cache },
            activations: side.optimizer.micro_batch_tokens as f64
                * layers
                * (5.0 * hidden + 2.0 * inner)
                * 4.0,
            adapter: 4.0
                * match side.all_weights {
                    // Saving a checkpoint holds the four of those twice more.
                    true => 12.0 * weights,
                    false => 8.0 * side.lora.rank as f64 * layers * (10.0 * hidden + 3.0 * inner),
                },
            all_weights: side.all_weights,
        }
    }

    pub fn total(&self) -> f64 {
        self.fixed + self.activations + self.adapter
    }

    /// Refuses to start if this is more than the `free` bytes, and says what to change.
    pub fn fit(&self, free: f64) -> Result<(), Problem> {
        if self.total() <= free {
            return Ok(());
        }
        let remedy = if self.fixed > free {
            "choose a smaller `model`"
        } else if self.all_weights {
            "train a LoRA adapter in place of `all_weights`"
        } else if self.adapter > self.activations {
            "lower `lora: (rank: ...)`"
        } else {
            "lower `optimizer: (micro_batch_tokens: ...)`"
        };
        let (needed, free) = (self.total() / GB, free / GB);
        Err(Problem::bad_input(format!(
            "training needs about {needed:.1} GB more, and {free:.1} GB is free; {remedy}"
        )))
    }
}

/// The bytes that this process can still take on `device`, where the system says so.
pub fn free(device: Device) -> Option<f64> {
    if device.is_gpu() {
        return device.free_bytes().map(|bytes| bytes as f64);
    }
    let number = |path: &str, after: &str| -> Option<f64> {
        fs::read_to_string(path).ok()?.split_once(after)?.1.split_whitespace().next()?.parse().ok()
    };
    let machine = number("/proc/meminfo", "MemAvailable:")? * 1024.0;
    let container =
        number("/sys/fs/cgroup/memory.max", "").zip(number("/sys/fs/cgroup/memory.stat", "anon"));
    Some(container.map_or(machine, |(limit, used)| machine.min(limit - used)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_names_the_setting_that_would_help() {
        let remedy = |activations, adapter, free| {
            let needs = Needs {
                fixed: 2.0 * GB,
                activations: activations * GB,
                adapter: adapter * GB,
                all_weights: false,
            };
            needs
                .fit(free * GB)
                .map_err(|problem| problem.to_string().split("; ").nth(1).unwrap().to_owned())
        };
        assert_eq!(remedy(3.0, 1.0, 6.0), Ok(()));
        assert_eq!(
            remedy(3.0, 1.0, 5.0).unwrap_err(),
            "lower `optimizer: (micro_batch_tokens: ...)`"
        );
        assert_eq!(remedy(1.0, 3.0, 5.0).unwrap_err(), "lower `lora: (rank: ...)`");
        assert_eq!(remedy(3.0, 1.0, 1.0).unwrap_err(), "choose a smaller `model`");
    }
}
