//! A model's `config.json`: reads its sizes, and refuses settings that are not supported.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::ModelError;
use crate::files::read_json;
use crate::rope::Rope;

/// The architectures that the one transformer definition covers.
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
    const ALL: [Self; 3] = [Self::Llama, Self::Qwen2, Self::Qwen3];

    /// The `model_type` and the class that `transformers` knows it by.
    pub(crate) fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Llama => ("llama", "LlamaForCausalLM"),
            Self::Qwen2 => ("qwen2", "Qwen2ForCausalLM"),
            Self::Qwen3 => ("qwen3", "Qwen3ForCausalLM"),
        }
    }
}

/// The heads of grouped-query attention. A token's row holds queries, then keys, then values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Heads {
    pub queries: usize,
    pub keys: usize,
    pub size: usize,
}

impl Heads {
    /// How many query heads share one key head.
    pub fn group(self) -> usize {
        self.queries / self.keys
    }

    pub fn query_width(self) -> usize {
        self.queries * self.size
    }

    pub fn key_width(self) -> usize {
        self.keys * self.size
    }

    pub fn row_width(self) -> usize {
        self.query_width() + 2 * self.key_width()
    }

    pub fn score_scale(self) -> f32 {
        (self.size as f32).sqrt().recip()
    }
}

/// The shape of a loaded model.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// The architecture.
    pub family: Family,
    /// Token ids run from 0 up to this.
    pub vocab_size: usize,
    /// The most tokens that a prompt and its reply may hold together.
    pub context_length: usize,
    /// The number of transformer blocks.
    pub layers: usize,
    /// The width of the residual stream.
    pub hidden_size: usize,
    /// The width of the feed-forward layers.
    pub intermediate_size: usize,
    pub(crate) heads: Heads,
    pub(crate) norm_epsilon: f32,
    pub(crate) rope: Rope,
    pub(crate) tied_head: bool,
    pub(crate) attention_bias: bool,
    pub(crate) mlp_bias: bool,
}

#[derive(Deserialize)]
struct RawConfig {
    vocab_size: u32,
    hidden_size: u32,
    intermediate_size: u32,
    num_hidden_layers: u32,
    num_attention_heads: u32,
    num_key_value_heads: Option<u32>,
    head_dim: Option<u32>,
    max_position_embeddings: u32,
    rms_norm_eps: Option<f32>,
    tie_word_embeddings: Option<bool>,
    attention_bias: Option<bool>,
    mlp_bias: Option<bool>,
}

impl Config {
    /// Reads `config.json` in `folder`, without touching the weights.
    pub fn load(folder: &Path) -> Result<Self, ModelError> {
        let path = &folder.join("config.json");
        let json: Map<String, Value> = read_json(path)?;
        let family = family(&json).map_err(|setting| ModelError::unsupported(path, setting))?;
        if let Some(setting) = unsupported_setting(&json) {
            return Err(ModelError::unsupported(path, setting));
        }
        // Read again rather than converted, so that an error carries its line and column.
        let raw: RawConfig = read_json(path)?;
        let heads = raw.heads(family).map_err(|problem| ModelError::bad_file(path, problem))?;
        Ok(Self {
            family,
            vocab_size: raw.vocab_size as usize,
            context_length: raw.max_position_embeddings as usize,
            layers: raw.num_hidden_layers as usize,
            hidden_size: raw.hidden_size as usize,
            intermediate_size: raw.intermediate_size as usize,
            heads,
            norm_epsilon: raw.rms_norm_eps.unwrap_or(1e-6),
            rope: Rope::read(&json, path)?,
            tied_head: raw.tie_word_embeddings.unwrap_or(false),
            attention_bias: family != Family::Qwen2 && raw.attention_bias.unwrap_or(false),
            mlp_bias: family == Family::Llama && raw.mlp_bias.unwrap_or(false),
        })
    }

    /// The first of `tokens` that the model has no embedding for.
    pub(crate) fn unknown_token(&self, tokens: &[u32]) -> Option<u32> {
        tokens.iter().copied().find(|&token| token as usize >= self.vocab_size)
    }
}

impl RawConfig {
    /// Checks every size, and derives those of the heads.
    fn heads(&self, family: Family) -> Result<Heads, String> {
        let queries = self.num_attention_heads;
        let keys = self.num_key_value_heads.unwrap_or(queries);
        let usual = if family == Family::Qwen3 { 128 } else { self.hidden_size / queries.max(1) };
        let size = self.head_dim.unwrap_or(usual);
        let sizes = [
            ("vocab_size", self.vocab_size),
            ("hidden_size", self.hidden_size),
            ("intermediate_size", self.intermediate_size),
            ("num_hidden_layers", self.num_hidden_layers),
            ("num_attention_heads", queries),
            ("num_key_value_heads", keys),
            ("head_dim", size),
            ("max_position_embeddings", self.max_position_embeddings),
        ];
        if let Some((name, _)) = sizes.iter().find(|(_, size)| *size == 0) {
            return Err(format!("`{name}` must not be 0"));
        }
        if !queries.is_multiple_of(keys) {
            return Err(format!("{queries} attention heads cannot share {keys} key-value heads"));
        }
        if !size.is_multiple_of(2) {
            return Err(format!("`head_dim` must be even, but is {size}"));
        }
        if self.rms_norm_eps.is_some_and(|epsilon| epsilon <= 0.0) {
            return Err("`rms_norm_eps` must be above 0".into());
        }
        Ok(Heads { queries: queries as usize, keys: keys as usize, size: size as usize })
    }
}

fn family(json: &Map<String, Value>) -> Result<Family, String> {
    let model_type = json.get("model_type").unwrap_or(&Value::Null);
    let family = Family::ALL
        .into_iter()
        .find(|family| model_type == family.names().0)
        .ok_or_else(|| format!("`model_type` {model_type} (not llama, qwen2 or qwen3)"))?;
    let mut classes = json.get("architectures").and_then(Value::as_array).into_iter().flatten();
    match classes.find(|&class| class != family.names().1) {
        Some(class) => Err(format!("the architecture {class}")),
        None => Ok(family),
    }
}

fn unsupported_setting(json: &Map<String, Value>) -> Option<String> {
    json.iter().filter(|(_, value)| !value.is_null()).find_map(|(name, value)| {
        let supported = match name.as_str() {
            "hidden_act" => value == "silu" || value == "swish",
            "use_sliding_window" | "rope_interleaved" => value == false,
            "layer_types" => value.as_array()?.iter().all(|kind| kind == "full_attention"),
            "quantization_config" => return Some("`quantization_config`".into()),
            _ => true,
        };
        (!supported).then(|| format!("`{name}` {value}"))
    })
}
