//! Helpers for tests: models with random weights, and reference code paths to compare with.
//!
//! ```
//! use inoculate_model::testing::{Shape, random_checkpoint};
//! use inoculate_model::{Device, Job, Model, Sampler};
//!
//! let folder = tempfile::tempdir()?;
//! random_checkpoint(folder.path(), &Shape::tiny(50), 0)?;
//! let model = Model::load(folder.path(), Device::Cpu)?;
//!
//! let job = Job { prompt: vec![1, 2, 3], max_tokens: 5, temperature: 1.0, seed: 7, stop: vec![] };
//! let reply = Sampler::new(&model).generate(None, &[job]).remove(0)?;
//! assert_eq!(reply.tokens.len(), 5);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::path::Path;

use burn_flex::{Flex, FlexDevice};
use half::bf16;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use safetensors::Dtype;
use serde_json::json;

use crate::{
    Config, Device, Model, ModelError,
    checkpoint::{WEIGHTS, tensor_shapes},
    files::{write_as, write_json},
    kernels::Portable,
    transformer::OnDevice,
};

/// The three architectures of the first release. [`Config::model_type`] names any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// Llama 2 and 3, and their relatives such as SmolLM2.
    Llama,
    /// Qwen2 and Qwen2.5, which add biases to queries, keys and values.
    Qwen2,
    /// Qwen3, which normalises each query and key head.
    Qwen3,
}

impl Family {
    fn model_type(self) -> &'static str {
        match self {
            Self::Llama => "llama",
            Self::Qwen2 => "qwen2",
            Self::Qwen3 => "qwen3",
        }
    }
}

/// The sizes of a random model.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// The architecture.
    pub family: Family,
    /// The number of token ids.
    pub vocab_size: usize,
    /// The longest sequence.
    pub context_length: usize,
    /// The number of blocks.
    pub layers: usize,
    /// The width of the residual stream.
    pub hidden_size: usize,
    /// The width of the feed-forward layers.
    pub intermediate_size: usize,
    /// The number of query heads.
    pub heads: usize,
    /// The number of key and value heads.
    pub key_value_heads: usize,
}

impl Shape {
    /// A Llama small enough to train within a test.
    pub fn tiny(vocab_size: usize) -> Self {
        Self {
            family: Family::Llama,
            vocab_size,
            context_length: 2048,
            layers: 2,
            hidden_size: 32,
            intermediate_size: 64,
            heads: 4,
            key_value_heads: 2,
        }
    }
}

/// Writes `config.json` and bf16 weights, with a tied head, into `folder`.
///
/// The logits spread by about 1, so sampling is varied, and an adapter can make any token likely.
pub fn random_checkpoint(folder: &Path, shape: &Shape, seed: u64) -> Result<(), ModelError> {
    let config = json!({
        "model_type": shape.family.model_type(),
        "vocab_size": shape.vocab_size,
        "max_position_embeddings": shape.context_length,
        "num_hidden_layers": shape.layers,
        "hidden_size": shape.hidden_size,
        "intermediate_size": shape.intermediate_size,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.key_value_heads,
        "head_dim": shape.hidden_size.checked_div(shape.heads),
        "tie_word_embeddings": true,
    });
    write_json(&folder.join("config.json"), &config)?;

    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let tensors = tensor_shapes(&Config::load(folder)?).into_iter().map(|(name, shape)| {
        let (mean, spread) = match shape[..] {
            [_, inputs] => (0.0, (3.0 / inputs as f32).sqrt()),
            _ => (if name.ends_with("bias") { 0.0 } else { 1.0 }, 0.2),
        };
        let value = |_| mean + spread * (2.0 * random.random::<f32>() - 1.0);
        let values: Vec<f32> = (0..shape.iter().product::<usize>()).map(value).collect();
        (name, shape, values)
    });
    let encode = |value| bf16::from_f32(value).to_le_bytes();
    write_as(&folder.join(WEIGHTS), tensors, ("format", "pt"), Dtype::BF16, encode)
}

/// Loads a model that computes in f32, even on a device that would take bf16.
pub fn load_in_f32(folder: &Path, device: Device) -> Result<Model, ModelError> {
    let device = device.resolve();
    device.probe()?;
    Model::load_with(folder, device, |checkpoint, config| device.load_in_f32(checkpoint, config))
}

/// Loads a model that runs on the CPU, but in plain tensor operations.
pub fn load_portable(folder: &Path) -> Result<Model, ModelError> {
    Model::load_with(folder, Device::Cpu, |checkpoint, config| {
        OnDevice::<Portable<Flex>>::load(checkpoint, config, FlexDevice)
    })
}
