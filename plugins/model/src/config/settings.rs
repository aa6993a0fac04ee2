//! The settings of `config.json` that matter, with the defaults of its architecture.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::architectures::{ARCHITECTURES, Architecture, known_types};
use super::heads::Heads;
use crate::ModelError;
use crate::files::read_json;

/// No model has nearly so many, and each is described.
const MAX_LAYERS: u32 = 1024;

/// The settings that every architecture reads.
const COMMON: [&str; 16] = [
    "vocab_size",
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
    "head_dim",
    "max_position_embeddings",
    "original_max_position_embeddings",
    "rms_norm_eps",
    "tie_word_embeddings",
    "hidden_act",
    "layer_types",
    "rope_theta",
    "rope_scaling",
    "rope_parameters",
];

#[derive(Deserialize)]
pub struct Settings {
    pub vocab_size: u32,
    pub hidden_size: u32,
    intermediate_size: u32,
    shared_intermediate_size: Option<u32>,
    pub num_hidden_layers: u32,
    num_attention_heads: u32,
    num_key_value_heads: Option<u32>,
    head_dim: Option<u32>,
    pub max_position_embeddings: u32,
    pub rms_norm_eps: Option<f32>,
    pub tie_word_embeddings: Option<bool>,
    pub attention_bias: Option<bool>,
    pub mlp_bias: Option<bool>,
    pub hidden_act: Option<String>,
    pub hidden_activation: Option<String>,
    attention_multiplier: Option<f32>,
    query_pre_attn_scalar: Option<f32>,
    pub embedding_multiplier: Option<f32>,
    pub residual_multiplier: Option<f32>,
    pub logits_scaling: Option<f32>,
    pub layer_types: Option<Vec<String>>,
    pub sliding_window: Option<u32>,
    pub sliding_window_pattern: Option<u32>,
    pub no_rope_layers: Option<Vec<u8>>,
    pub no_rope_layer_interval: Option<u32>,
}

/// A `config.json` of a known architecture, in which nothing is unsupported.
pub struct ConfigFile {
    pub architecture: &'static Architecture,
    /// What the architecture reads of it, with defaults.
    pub json: Map<String, Value>,
    pub settings: Settings,
    /// Whether these are the settings of its `text_config`.
    pub is_text_part: bool,
}

impl ConfigFile {
    pub fn read(path: &Path) -> Result<Self, ModelError> {
        let whole: Map<String, Value> = read_json(path)?;
        let text_part = gemma_text_part(&whole);
        let is_text_part = text_part.is_some();
        let written = text_part.unwrap_or(whole);
        let unsupported = |setting| ModelError::unsupported(path, setting);
        let architecture = architecture(&written).map_err(unsupported)?;
        let mut json = (architecture.defaults)().as_object().cloned().unwrap_or_default();
        for (name, value) in &written {
            if COMMON.contains(&name.as_str()) || json.contains_key(name) {
                json.insert(name.clone(), value.clone());
            }
        }
        let mut all = json.iter().chain(&written);
        if let Some(feature) = all.find_map(|(name, value)| missing_feature(name, value, &json)) {
            return Err(unsupported(feature));
        }
        if !is_text_part {
            // From the file itself first, so that an error carries its line and column.
            read_json::<Settings>(path)?;
        }
        let settings =
            Settings::deserialize(&json).map_err(|why| ModelError::bad_file(path, why))?;
        settings.check().map_err(|why| ModelError::bad_file(path, why))?;
        Ok(Self { architecture, json, settings, is_text_part })
    }
}

/// The settings of the text model in Gemma 3 from 4B on, whose files leave out all that are the default.
fn gemma_text_part(whole: &Map<String, Value>) -> Option<Map<String, Value>> {
    if whole.get("model_type")? != "gemma3" {
        return None;
    }
    let defaults = json!({
        "model_type": "gemma3_text", "vocab_size": 262_208, "hidden_size": 2304,
        "intermediate_size": 9216, "num_hidden_layers": 26, "num_attention_heads": 8,
        "max_position_embeddings": 131_072,
    });
    let mut text = defaults.as_object()?.clone();
    text.extend(whole.get("text_config")?.as_object()?.clone());
    for name in ["quantization_config", "tie_word_embeddings"] {
        text.extend(whole.get(name).map(|value| (name.to_owned(), value.clone())));
    }
    Some(text)
}

fn architecture(json: &Map<String, Value>) -> Result<&'static Architecture, String> {
    let model_type = json.get("model_type").unwrap_or(&Value::Null);
    let Some(known) = ARCHITECTURES.iter().find(|known| model_type == known.model_type) else {
        let none = Map::new();
        let feature = json.iter().find_map(|(name, value)| missing_feature(name, value, &none));
        let feature = feature.map(|feature| format!(", with {feature},")).unwrap_or_default();
        return Err(format!("`model_type` {model_type} (not {}){feature}", known_types()));
    };
    let mut classes = json.get("architectures").and_then(Value::as_array).into_iter().flatten();
    match classes.find(|&class| class != known.class) {
        Some(class) => Err(format!("the architecture {class}")),
        None => Ok(known),
    }
}

/// What a setting asks for that the transformer lacks. `read` is what the architecture reads.
fn missing_feature(name: &str, value: &Value, read: &Map<String, Value>) -> Option<String> {
    let is_off = value.is_null() || value == false || value == 0;
    let feature = match name {
        _ if is_off => return None,
        "num_local_experts" | "num_experts" | "n_routed_experts" => "a mixture of experts",
        "vision_config" | "audio_config" => "an encoder of images or sound",
        "quantization_config" => "quantization",
        "attn_logit_softcapping" | "final_logit_softcapping" => "soft-capping",
        "use_bidirectional_attention" => "attention to later tokens",
        "kv_lora_rank" => "latent attention",
        "use_sliding_window" => "this architecture's sliding window",
        "rope_interleaved" => "interleaved rotary embedding",
        "partial_rotary_factor" if value != 1.0 && !read.contains_key(name) => {
            "partial rotary embedding"
        }
        "layer_types" => {
            let is_known = |kind: &&Value| match kind.as_str() {
                Some("sliding_attention") => read.contains_key("sliding_window_pattern"),
                kind => matches!(kind, Some("full_attention" | "attention")),
            };
            let kind = value.as_array()?.iter().find(|kind| !is_known(kind))?;
            return Some(format!("a layer of the kind {kind} (`layer_types`)"));
        }
        _ => return None,
    };
    Some(format!("{feature} (`{name}`)"))
}

impl Settings {
    pub fn intermediate_size(&self) -> u32 {
        self.shared_intermediate_size.unwrap_or(self.intermediate_size)
    }

    pub fn heads(&self) -> Heads {
        let queries = self.num_attention_heads;
        let keys = self.num_key_value_heads.unwrap_or(queries);
        let size = self.head_dim.unwrap_or(self.hidden_size / queries.max(1));
        let usual_scale = self.query_pre_attn_scalar.unwrap_or(size as f32).sqrt().recip();
        Heads {
            queries: queries as usize,
            keys: keys as usize,
            size: size as usize,
            score_scale_bits: self.attention_multiplier.unwrap_or(usual_scale).to_bits(),
        }
    }

    fn check(&self) -> Result<(), String> {
        let Heads { queries, keys, size, .. } = self.heads();
        let counts = [
            ("vocab_size", Some(self.vocab_size)),
            ("hidden_size", Some(self.hidden_size)),
            ("intermediate_size", Some(self.intermediate_size())),
            ("num_hidden_layers", Some(self.num_hidden_layers)),
            ("num_attention_heads", Some(self.num_attention_heads)),
            ("num_key_value_heads", self.num_key_value_heads),
            ("head_dim", Some(size as u32)),
            ("max_position_embeddings", Some(self.max_position_embeddings)),
            ("sliding_window", self.sliding_window),
            ("sliding_window_pattern", self.sliding_window_pattern),
            ("no_rope_layer_interval", self.no_rope_layer_interval),
        ];
        let factors = [
            ("rms_norm_eps", self.rms_norm_eps),
            ("query_pre_attn_scalar", self.query_pre_attn_scalar),
            ("logits_scaling", self.logits_scaling),
        ];
        let lists = [
            ("layer_types", self.layer_types.as_ref().map(Vec::len)),
            ("no_rope_layers", self.no_rope_layers.as_ref().map(Vec::len)),
        ];
        let is_short = |length: usize| length < self.num_hidden_layers as usize;
        if let Some((name, _)) = counts.iter().find(|(_, count)| *count == Some(0)) {
            Err(format!("`{name}` must not be 0"))
        } else if let Some((name, _)) =
            factors.iter().find(|(_, factor)| factor.is_some_and(|factor| factor <= 0.0))
        {
            Err(format!("`{name}` must be above 0"))
        } else if self.num_hidden_layers > MAX_LAYERS {
            Err(format!("`num_hidden_layers` is over the limit of {MAX_LAYERS}"))
        } else if let Some((name, _)) =
            lists.iter().find(|(_, length)| length.is_some_and(is_short))
        {
            Err(format!("`{name}` has fewer entries than there are layers"))
        } else if !queries.is_multiple_of(keys) {
            Err(format!("{queries} attention heads cannot share {keys} key-value heads"))
        } else if !size.is_multiple_of(2) {
            Err(format!("`head_dim` must be even, but is {size}"))
        } else {
            Ok(())
        }
    }
}
