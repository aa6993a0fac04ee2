//! The memory that a model and its training take, estimated from its sizes alone.

use std::path::Path;

use serde_json::Value;

use crate::files::read_json;
use crate::{Config, Device, LoraSettings};

/// Rounding, padding and small buffers, as a share of the rest.
const SLACK: f64 = 0.02;
/// A GPU's driver and its kernels.
const GPU_DRIVER: f64 = 1e9;
/// CubeCL takes memory in pages several times the size of the largest tensor. On a card of 80 GB,
/// its last page of each size comes to this much.
const GPU_PAGES: f64 = 3e9;

/// The tokens of a micro-batch on a CPU, which gains nothing from more, and the fewest on a GPU.
pub const BATCH_TOKENS: usize = 1024;
/// So many rows keep the largest GPU busy.
const MOST_BATCH_TOKENS: usize = 8192;

/// The sizes that a model's memory depends on.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "they are named as in `Config`")]
pub struct Sizes {
    pub vocab_size: usize,
    pub layers: usize,
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub query_width: usize,
    pub key_width: usize,
    pub tied_head: bool,
    /// The widths of all experts of one block together.
    pub experts_size: usize,
}

/// Bytes on one device, for a checkpoint in bf16.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Footprint {
    /// What training holds throughout: the trained weights, their reference, and AdamW's moments.
    pub held: f64,
    /// What an update holds besides, in proportion to the trained weights.
    pub gradient: f64,
    /// And in proportion to the tokens of a batch.
    pub activations: f64,
    /// And whatever the settings: logits, and on a CPU the transposed weights.
    pub fixed: f64,
}

impl Sizes {
    /// Those of `config`.
    pub fn of(config: &Config) -> Self {
        let Config { vocab_size, layers, hidden_size, intermediate_size, tied_head, .. } = *config;
        let (query_width, key_width) = (config.heads.query_width(), config.heads.key_width());
        Self {
            vocab_size,
            layers,
            hidden_size,
            intermediate_size,
            query_width,
            key_width,
            tied_head,
            experts_size: 0,
        }
    }

    /// Those of the model in `folder`. One that cannot be loaded here is taken for a plain transformer.
    pub fn read(folder: &Path) -> Option<Self> {
        if let Ok(config) = Config::load(folder) {
            return Some(Self::of(&config));
        }
        let whole: Value = read_json(&folder.join("config.json")).ok()?;
        let config = whole.get("text_config").unwrap_or(&whole);
        let size = |names: &[&str]| {
            let found = names.iter().find_map(|name| config[name].as_u64());
            found.filter(|&size| size < 1 << 24).map(|size| size as usize)
        };
        let hidden_size = size(&["hidden_size"])?;
        let heads = size(&["num_attention_heads"])?;
        let head_size = size(&["head_dim"]).or(hidden_size.checked_div(heads))?;
        let experts = size(&["num_experts", "num_local_experts", "n_routed_experts"]).unwrap_or(0);
        let expert_size = size(&["moe_intermediate_size", "intermediate_size"])?;
        Some(Self {
            vocab_size: size(&["vocab_size"])?,
            layers: size(&["num_hidden_layers"])?,
            hidden_size,
            intermediate_size: size(&["intermediate_size"]).unwrap_or(expert_size),
            query_width: heads * head_size,
            key_width: size(&["num_key_value_heads"]).unwrap_or(heads) * head_size,
            tied_head: config["tie_word_embeddings"] == true,
            experts_size: experts * expert_size,
        })
    }

    /// The bytes of the loaded model.
    pub fn loaded(&self) -> f64 {
        2.0 * self.weights() * (1.0 + SLACK)
    }

    /// The bytes that `device` takes beyond what is in use, if this is its largest model.
    pub fn overhead(&self, device: Device) -> f64 {
        let table = 4.0 * (self.vocab_size * self.hidden_size) as f64;
        if device.is_gpu() { GPU_DRIVER + GPU_PAGES.min(8.0 * table) } else { 3.0 * table }
    }

    /// What training `lora`, or else all weights, takes beyond the loaded model.
    pub fn training(
        &self,
        device: Device,
        lora: Option<LoraSettings>,
        batch_tokens: usize,
    ) -> Footprint {
        let (weights, is_gpu) = (self.weights(), device.is_gpu());
        // Bytes for each trained weight.
        let (trained, held, gradient) = match (lora, is_gpu) {
            (Some(lora), _) => (self.lora_weights(lora.rank), 16.0, 24.0),
            // The reference is the loaded model. A pass multiplies by a copy in bf16.
            (None, true) => (weights, 12.0, 6.0),
            // Checkpoints are written from copies, and a pass packs the weights and their transposes.
            (None, false) => (weights, 28.0, 16.0),
        };
        let [hidden, inner, queries, keys] = self.widths();
        let (value, logit_rows) = if device == Device::Cuda { (2.0, 1024.0) } else { (4.0, 256.0) };
        let block = 8.0 * hidden + value * (2.0 * (queries + keys) + 2.0 * inner);
        // The backward pass of one block holds about as much as three more would.
        let activations = batch_tokens as f64 * (self.layers + 3) as f64 * block;
        let transposes = if is_gpu || lora.is_none() { 0.0 } else { 2.0 * weights };
        let logits = logit_rows * self.vocab_size as f64 * (4.0 + value);
        let [held, gradient, activations, fixed] =
            [trained * held, trained * gradient, activations, transposes + logits]
                .map(|bytes| bytes * (1.0 + SLACK));
        Footprint { held, gradient, activations, fixed }
    }

    /// The largest micro-batch that fits the `free` bytes. It is a power of two, so that small
    /// changes in what is free do not change the rounding of a gradient.
    pub fn batch_tokens(&self, device: Device, lora: Option<LoraSettings>, free: usize) -> usize {
        let fits = |tokens| {
            let needs = self.training(device, lora, tokens);
            // Activations count twice, for the gaps in the pages that hold them.
            self.overhead(device) + needs.held + needs.update() + needs.activations <= free as f64
        };
        let mut tokens = MOST_BATCH_TOKENS;
        while tokens > BATCH_TOKENS && !fits(tokens) {
            tokens /= 2;
        }
        tokens
    }

    /// In PyTorch on GPUs, the bytes that all workers share: of the loaded model with room for its
    /// gradient, and of each side that trains it. `lora` is as above.
    pub fn sharded(&self, lora: Option<LoraSettings>) -> [f64; 2] {
        let (frozen, trained) = match lora {
            Some(lora) => (self.loaded(), self.lora_weights(lora.rank)),
            None => (0.0, self.weights()),
        };
        // The reference is kept on the host.
        [frozen + 8.0 * trained, 12.0 * trained]
    }

    /// The bytes that each of those workers takes besides.
    pub fn unsharded(&self, batch_tokens: usize) -> f64 {
        let [hidden, inner, queries, keys] = self.widths();
        let tokens = batch_tokens as f64;
        let tables = 2.0 * self.vocab_size as f64 * hidden;
        // The tables and two blocks are whole at a time, in bf16 and with their gradient in f32.
        let gathered = 6.0 * (tables + 2.0 * self.block_weights());
        let block = 24.0 * hidden + 4.0 * (queries + keys) + 8.0 * inner;
        let logits = 16.0 * tokens * self.vocab_size as f64;
        GPU_DRIVER + gathered + tokens * self.layers as f64 * block + logits
    }

    fn block_weights(&self) -> f64 {
        let [hidden, inner, queries, keys] = self.widths();
        hidden * (2.0 * (queries + keys) + 3.0 * inner.max(self.experts_size as f64))
    }

    fn widths(&self) -> [f64; 4] {
        [self.hidden_size, self.intermediate_size, self.query_width, self.key_width]
            .map(|size| size as f64)
    }

    fn weights(&self) -> f64 {
        let tables = if self.tied_head { 1.0 } else { 2.0 };
        tables * (self.vocab_size * self.hidden_size) as f64
            + self.layers as f64 * self.block_weights()
    }

    fn lora_weights(&self, rank: usize) -> f64 {
        let [hidden, inner, queries, keys] = self.widths();
        (rank * self.layers) as f64 * (7.0 * hidden + 3.0 * inner + 2.0 * (queries + keys))
    }
}

impl Footprint {
    /// What is needed only during an update. The sampler's cache takes that room in between.
    pub fn update(&self) -> f64 {
        self.gradient + self.activations + self.fixed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_micro_batch_grows_with_the_free_memory() {
        let qwen = Sizes {
            vocab_size: 151_936,
            layers: 28,
            hidden_size: 1_536,
            intermediate_size: 8_960,
            query_width: 1_536,
            key_width: 256,
            tied_head: true,
            experts_size: 0,
        };
        let lora = Some(LoraSettings::default());
        let tokens = [4, 16, 30, 76].map(|free| qwen.batch_tokens(Device::Cuda, lora, free << 30));
        assert_eq!(tokens, [1024, 2048, 4096, 8192]);
    }
}
