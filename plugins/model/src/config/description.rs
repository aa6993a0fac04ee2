//! A model's sizes, and what each of its layers computes.

use std::path::Path;

use super::heads::Heads;
use super::layout::{BlockLayout, Projection, QueryKeyNorm};
use super::limits::Limits;
use super::rope::Rope;
use super::settings::{ConfigFile, Settings};
use crate::ModelError;

/// The shape of a loaded model.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// The architecture, as `config.json` names it.
    pub model_type: &'static str,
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
    pub(crate) layout: BlockLayout,
    /// One for each block.
    pub(crate) attention: Vec<LayerAttention>,
    pub(crate) activation: Activation,
    pub(crate) multipliers: Multipliers,
    pub(crate) norm_epsilon: f32,
    pub(crate) tied_head: bool,
    /// Whether it is the text part of a model that also has an encoder of images.
    pub(crate) is_text_part: bool,
    attention_bias: bool,
    mlp_bias: bool,
}

/// What the attention of one block sees.
#[derive(Clone, Debug, PartialEq)]
pub struct LayerAttention {
    /// If there is a limit: how many tokens each one sees, itself included.
    pub window: Option<usize>,
    /// Nothing, for a layer that is not told positions.
    pub rope: Option<Rope>,
}

/// What the gate of the MLP goes through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Activation {
    Silu,
    /// GELU, as it is approximated with tanh.
    Gelu,
}

/// Constant factors, which are 1 in most models.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Multipliers {
    pub embedding: f32,
    /// On what attention and the MLP add to the residual stream.
    pub residual: f32,
    pub logits: f32,
}

impl Config {
    /// Reads `config.json` in `folder`, without touching the weights.
    pub fn load(folder: &Path) -> Result<Self, ModelError> {
        let path = &folder.join("config.json");
        let file = ConfigFile::read(path)?;
        let ConfigFile { architecture, settings, .. } = &file;
        let layers = 0..settings.num_hidden_layers as usize;
        let attention: Vec<_> =
            layers.map(|layer| layer_attention(&file, layer, path)).collect::<Result<_, _>>()?;
        let rope_limits = attention.iter().filter_map(|layer| layer.rope.as_ref()?.context_length);
        Ok(Self {
            model_type: architecture.model_type,
            vocab_size: settings.vocab_size as usize,
            context_length: rope_limits.fold(settings.max_position_embeddings as usize, usize::min),
            layers: attention.len(),
            hidden_size: settings.hidden_size as usize,
            intermediate_size: settings.intermediate_size() as usize,
            heads: settings.heads(),
            layout: architecture.layout,
            attention,
            activation: activation(settings).map_err(|name| ModelError::unsupported(path, name))?,
            multipliers: multipliers(&file),
            norm_epsilon: settings.rms_norm_eps.unwrap_or(1e-6),
            tied_head: settings.tie_word_embeddings.unwrap_or(false),
            is_text_part: file.is_text_part,
            attention_bias: settings.attention_bias.unwrap_or(false),
            mlp_bias: settings.mlp_bias.unwrap_or(false),
        })
    }

    /// The bounds on its input.
    pub fn limits(&self) -> Limits {
        Limits { vocab_size: self.vocab_size, context_length: self.context_length }
    }

    /// How many keys and values a cache holds for each token.
    pub(crate) fn cached_values(&self) -> usize {
        self.layers * 2 * self.heads.key_width()
    }

    /// Outputs and inputs, in the order in which PyTorch stores the weight.
    pub(crate) fn shape(&self, projection: Projection) -> [usize; 2] {
        use Projection::*;
        let Self { hidden_size, intermediate_size, heads, .. } = *self;
        match projection {
            Query => [heads.query_width(), hidden_size],
            Key | Value => [heads.key_width(), hidden_size],
            QueryKeyValue => [heads.row_width(), hidden_size],
            Output => [hidden_size, heads.query_width()],
            Gate | Up => [intermediate_size, hidden_size],
            GateUp | SharedInput => [2 * intermediate_size, hidden_size],
            Down | SharedOutput => [hidden_size, intermediate_size],
        }
    }

    pub(crate) fn has_bias(&self, projection: Projection) -> bool {
        use Projection::*;
        match projection {
            Query | Key | Value | QueryKeyValue => self.attention_bias || self.layout.has_qkv_bias,
            Output => self.attention_bias,
            Gate | Up | GateUp | Down | SharedInput | SharedOutput => self.mlp_bias,
        }
    }

    /// The names and widths of the norms of queries and of keys, if there are any.
    pub(crate) fn query_key_norms(&self) -> Option<[(&'static str, usize); 2]> {
        let [queries, keys] = match self.layout.query_key_norm? {
            QueryKeyNorm::EachHead => [self.heads.size; 2],
            QueryKeyNorm::AllHeads => [self.heads.query_width(), self.heads.key_width()],
        };
        Some([("self_attn.q_norm", queries), ("self_attn.k_norm", keys)])
    }
}

fn layer_attention(
    file: &ConfigFile,
    layer: usize,
    path: &Path,
) -> Result<LayerAttention, ModelError> {
    let settings = &file.settings;
    let is_not_every = |nth: u32| !(layer + 1).is_multiple_of(nth as usize);
    let is_sliding = match (settings.sliding_window_pattern, &settings.layer_types) {
        (None, _) => settings.sliding_window.is_some(),
        (Some(_), Some(kinds)) => kinds[layer] == "sliding_attention",
        (Some(pattern), None) => is_not_every(pattern),
    };
    // Despite its name, this list has a 1 for each layer that has a rope.
    let has_rope = match &settings.no_rope_layers {
        Some(layers) => layers[layer] != 0,
        None => settings.no_rope_layer_interval.is_none_or(is_not_every),
    };
    let has_rope =
        has_rope && file.json.get("position_embedding_type").is_none_or(|kind| kind == "rope");
    let rope = has_rope.then(|| Rope::read(&file.json, settings.heads().size, is_sliding, path));
    Ok(LayerAttention {
        window: settings.sliding_window.filter(|_| is_sliding).map(|window| window as usize),
        rope: rope.transpose()?,
    })
}

fn activation(settings: &Settings) -> Result<Activation, String> {
    let (setting, name) = match &settings.hidden_activation {
        Some(name) => ("hidden_activation", name.as_str()),
        None => ("hidden_act", settings.hidden_act.as_deref().unwrap_or("silu")),
    };
    match name {
        "silu" | "swish" => Ok(Activation::Silu),
        "gelu_pytorch_tanh" | "gelu_new" => Ok(Activation::Gelu),
        _ => Err(format!("`{setting}` {name:?}")),
    }
}

fn multipliers(ConfigFile { architecture, settings, .. }: &ConfigFile) -> Multipliers {
    let by_width =
        architecture.layout.scales_embedding.then(|| (settings.hidden_size as f32).sqrt());
    Multipliers {
        embedding: settings.embedding_multiplier.or(by_width).unwrap_or(1.0),
        residual: settings.residual_multiplier.unwrap_or(1.0),
        logits: settings.logits_scaling.unwrap_or(1.0).recip(),
    }
}
