//! What `config.json` leaves unsaid: for each `model_type`, its tensors and its default settings.

use serde_json::{Value, json};

use super::layout::{BlockLayout, Projection::*, QueryKeyNorm};

const LLAMA: BlockLayout = BlockLayout::LLAMA;
const OUTPUT_NORMS: [&str; 2] = ["post_attention_layernorm", "post_feedforward_layernorm"];

pub struct Architecture {
    pub model_type: &'static str,
    /// Its class in `transformers`.
    pub class: &'static str,
    pub layout: BlockLayout,
    /// The settings that it reads beyond those that all have, and any common default that it
    /// changes. As in `transformers`, another architecture's setting has no effect.
    pub defaults: fn() -> Value,
}

pub const ARCHITECTURES: [Architecture; 10] = [
    Architecture {
        model_type: "llama",
        class: "LlamaForCausalLM",
        layout: LLAMA,
        defaults: || json!({"attention_bias": false, "mlp_bias": false}),
    },
    Architecture {
        model_type: "qwen2",
        class: "Qwen2ForCausalLM",
        layout: BlockLayout { has_qkv_bias: true, ..LLAMA },
        defaults: || json!({}),
    },
    Architecture {
        model_type: "qwen3",
        class: "Qwen3ForCausalLM",
        layout: BlockLayout { query_key_norm: Some(QueryKeyNorm::EachHead), ..LLAMA },
        defaults: || json!({"attention_bias": false, "head_dim": 128}),
    },
    Architecture {
        model_type: "granite",
        class: "GraniteForCausalLM",
        layout: LLAMA,
        defaults: || {
            json!({
                "attention_bias": false, "mlp_bias": false, "attention_multiplier": 1,
                "embedding_multiplier": 1, "residual_multiplier": 1, "logits_scaling": 1,
            })
        },
    },
    Architecture {
        model_type: "granitemoehybrid",
        class: "GraniteMoeHybridForCausalLM",
        layout: BlockLayout {
            fused: [&[Query, Key, Value], &[Output], &[SharedInput], &[SharedOutput]],
            ..LLAMA
        },
        defaults: || {
            json!({
                "attention_bias": false, "attention_multiplier": 1, "embedding_multiplier": 1,
                "residual_multiplier": 1, "logits_scaling": 1, "shared_intermediate_size": 1024,
                "position_embedding_type": "nope", "num_local_experts": 8, "layer_types": ["mamba"],
            })
        },
    },
    Architecture {
        model_type: "smollm3",
        class: "SmolLM3ForCausalLM",
        layout: LLAMA,
        defaults: || {
            json!({
                "attention_bias": false, "mlp_bias": false, "num_key_value_heads": 4,
                "tie_word_embeddings": true, "rope_theta": 2e6, "no_rope_layers": null,
                "no_rope_layer_interval": 4,
            })
        },
    },
    Architecture {
        model_type: "mistral",
        class: "MistralForCausalLM",
        layout: LLAMA,
        defaults: || json!({"num_key_value_heads": 8, "sliding_window": 4096}),
    },
    Architecture {
        model_type: "gemma3_text",
        class: "Gemma3ForCausalLM",
        layout: BlockLayout {
            input_norms: Some(["input_layernorm", "pre_feedforward_layernorm"]),
            output_norms: Some(OUTPUT_NORMS),
            query_key_norm: Some(QueryKeyNorm::EachHead),
            gain_offset: 1.0,
            scales_embedding: true,
            ..LLAMA
        },
        defaults: || {
            json!({
                "attention_bias": false, "num_key_value_heads": 4, "head_dim": 256,
                "tie_word_embeddings": true, "hidden_activation": "gelu_pytorch_tanh",
                "query_pre_attn_scalar": 256, "sliding_window": 4096, "sliding_window_pattern": 6,
                "rope_theta": 1e6, "rope_local_base_freq": 1e4,
            })
        },
    },
    Architecture {
        model_type: "phi3",
        class: "Phi3ForCausalLM",
        layout: BlockLayout { fused: [&[QueryKeyValue], &[Output], &[GateUp], &[Down]], ..LLAMA },
        defaults: || {
            json!({
                "rms_norm_eps": 1e-5, "sliding_window": null, "partial_rotary_factor": 1,
                "original_max_position_embeddings": 4096,
            })
        },
    },
    Architecture {
        model_type: "olmo2",
        class: "Olmo2ForCausalLM",
        layout: BlockLayout {
            input_norms: None,
            output_norms: Some(OUTPUT_NORMS),
            query_key_norm: Some(QueryKeyNorm::AllHeads),
            ..LLAMA
        },
        defaults: || json!({"attention_bias": false, "rms_norm_eps": 1e-5}),
    },
];

/// The `model_type`s that load, for a message.
pub fn known_types() -> String {
    ARCHITECTURES.map(|architecture| architecture.model_type).join(", ")
}
