//! A model that cannot be run rightly is refused, with the file and the reason.

use inoculate_model::Sampler;
use serde_json::json;

use super::*;

#[track_caller]
fn assert_refused(folder: &Path, file: &str, reason: &str) {
    let error = Model::load(folder, Device::Cpu).unwrap_err();
    let message = error.to_string();
    assert!(message.contains(file) && message.contains(reason), "{message}");
    assert!(error.is_bad_input());
}

#[test]
fn unsupported_and_impossible_settings_are_named() {
    for (change, reason) in [
        (json!({"model_type": "llava", "vision_config": {}}), "an encoder of images"),
        (json!({"model_type": "mixtral", "num_local_experts": 8}), "a mixture of experts"),
        (json!({"model_type": "gpt2"}), "\"gpt2\" (not llama, qwen2"),
        (json!({"layer_types": ["mamba", "attention"]}), "a layer of the kind \"mamba\""),
        (json!({"final_logit_softcapping": 30.0}), "soft-capping"),
        (json!({"num_hidden_layers": 4_000_000_000_u32}), "over the limit"),
        (json!({"architectures": ["Qwen3ForSequenceClassification"]}), "SequenceClassification"),
        (json!({"hidden_act": "gelu"}), "`hidden_act` \"gelu\" is not supported"),
        (json!({"use_sliding_window": true}), "use_sliding_window"),
        (json!({"layer_types": ["full_attention", "sliding_attention"]}), "layer_types"),
        (json!({"quantization_config": {"bits": 4}}), "quantization_config"),
        (json!({"rope_scaling": {"type": "yarn", "factor": 4.0}}), "yarn"),
        (json!({"rope_parameters": {"rope_type": "llama3"}}), "`factor`"),
        (json!({"partial_rotary_factor": 0.5}), "partial_rotary_factor"),
        (json!({"num_attention_heads": 0}), "num_attention_heads"),
        (json!({"num_key_value_heads": 3}), "cannot share 3"),
        (json!({"head_dim": 7}), "must be even"),
        (json!({"hidden_size": "wide"}), "line 1 column"),
    ] {
        let folder = copy_of("qwen3");
        edit(&folder.path().join("config.json"), &change);
        assert_refused(folder.path(), "config.json", reason);
    }
}

#[test]
fn weights_that_disagree_with_the_config_are_named() {
    for (change, reason) in [
        (
            json!({"vocab_size": 4_000_000_000_u32}),
            "`model.embed_tokens.weight` has shape [37, 24]",
        ),
        (json!({"num_hidden_layers": 3}), "`model.layers.2.input_layernorm.weight` is missing"),
        (json!({"num_hidden_layers": 1}), "has no place for"),
        (json!({"attention_bias": false}), "has no place for"),
    ] {
        let folder = copy_of("llama3");
        edit(&folder.path().join("config.json"), &change);
        assert_refused(folder.path(), "model.safetensors", reason);
    }
}

#[test]
fn a_stored_head_that_differs_is_used_even_if_the_config_ties_it() {
    let folder = copy_of("llama3");
    edit(&folder.path().join("config.json"), &json!({"tie_word_embeddings": true}));
    let logits =
        |folder: &Path| Model::load(folder, Device::Cpu).unwrap().logits(None, &[1, 2]).unwrap();
    assert_eq!(logits(folder.path()), logits(&fixture("llama3")));
}

#[test]
fn longrope_ends_the_context_where_its_frequencies_would_change() {
    assert_eq!(load("phi4").0.config().context_length, 4096);
}

#[test]
fn a_file_cut_off_anywhere_is_named() {
    let folder = copy_of("qwen3");
    let path = folder.path().join("model.safetensors");
    let whole = fs::read(&path).unwrap();
    for length in [0, 5, 100, whole.len() / 2, whole.len() - 1] {
        fs::write(&path, &whole[..length]).unwrap();
        assert_refused(folder.path(), "model.safetensors", "cut-off");
    }
}

#[test]
fn weights_that_are_not_numbers_are_named() {
    let folder = copy_of("qwen3");
    let path = folder.path().join("model.safetensors");
    let mut bytes = fs::read(&path).unwrap();
    bytes.last_chunk_mut::<4>().unwrap().fill(0xff);
    fs::write(&path, bytes).unwrap();
    assert_refused(folder.path(), "model.norm.weight", "not finite");
}

#[test]
fn missing_files_are_named() {
    let folder = copy_of("qwen2");
    let shard = "model-00002-of-00002.safetensors";
    for file in [shard, "model.safetensors.index.json", "config.json"] {
        fs::remove_file(folder.path().join(file)).unwrap();
        assert_refused(folder.path(), folder.path().to_str().unwrap(), file);
    }
}

#[test]
fn an_index_cannot_point_outside_its_folder() {
    let folder = copy_of("qwen2");
    let outside = json!({"weight_map": {"model.norm.weight": "../model.safetensors"}});
    edit(&folder.path().join("model.safetensors.index.json"), &outside);
    assert_refused(folder.path(), "index.json", "outside the model's folder");
}

#[test]
fn a_device_either_works_or_says_why_not_in_one_line() {
    for name in ["cpu", "cpu-bf16", "cuda", "wgpu"] {
        match Model::load(&fixture("qwen2"), name.parse().unwrap()) {
            Ok(model) => assert_eq!(model.device().to_string(), name),
            Err(error) => {
                let message = error.to_string();
                assert!(message.starts_with(&format!("cannot use device `{name}`: ")), "{message}");
                assert_eq!(message.lines().count(), 1);
            }
        }
    }
    assert!(
        "tpu".parse::<Device>().unwrap_err().to_string().contains("cpu, cpu-bf16, cuda or wgpu")
    );
}

/// The engine keeps these in ECS resources.
const _: () = {
    const fn shareable<T: Send + Sync>() {}
    shareable::<(Model, Adapter, Sampler)>();
};

#[test]
fn the_weight_scale_is_the_root_mean_square_of_the_middle_layer() {
    let folder = copy_of("qwen3");
    let model = Model::load(folder.path(), Device::Cpu).unwrap();
    let bytes = std::fs::read(folder.path().join("model.safetensors")).unwrap();
    let file = inoculate_model::TensorFile::open(&folder.path().join("model.safetensors")).unwrap();
    let layer = format!("model.layers.{}.", model.config().layers / 2);
    let mut tensors = safetensors::SafeTensors::deserialize(&bytes).unwrap().tensors();
    tensors.retain(|(name, _)| name.starts_with(&layer) && name.ends_with("proj.weight"));
    let values = tensors.iter().flat_map(|(name, view)| file.read(name, view.shape()).unwrap());
    let squares = Vec::from_iter(values.map(|value| f64::from(value).powi(2)));
    let expected = (squares.iter().sum::<f64>() / squares.len() as f64).sqrt();
    assert!(tensors.len() == 7 && (model.weight_scale().unwrap() / expected - 1.0).abs() < 1e-9);
}
