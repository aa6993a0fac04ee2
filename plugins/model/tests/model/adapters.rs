//! Adapters survive a trip through PEFT's format, and stay with the model they were made for.

use inoculate_model::testing::{Shape, random_checkpoint};
use inoculate_model::{LoraSettings, TensorFile};
use serde_json::json;

use super::*;

const WEIGHTS: &str = "adapter_model.safetensors";

fn random_model(shape: Shape, seed: u64) -> Model {
    let folder = tempfile::tempdir().unwrap();
    random_checkpoint(folder.path(), &shape, seed).unwrap();
    Model::load(folder.path(), Device::Cpu).unwrap()
}

#[test]
fn a_fresh_adapter_changes_nothing_and_depends_only_on_its_seed() {
    let (model, _) = load("qwen3");
    let fresh = |seed| Adapter::new(&model, LoraSettings::default(), seed).unwrap();
    let logits = |adapter: Option<&Adapter>| model.logits(adapter, &[3, 1, 4]).unwrap();
    assert_eq!(logits(Some(&fresh(1))), logits(None));
    assert_eq!(fresh(1).values().unwrap(), fresh(1).values().unwrap());
    assert_ne!(fresh(1).values().unwrap(), fresh(2).values().unwrap());
}

#[test]
fn a_saved_adapter_has_the_tensors_that_peft_wrote() {
    let (model, adapter) = load("llama3");
    let folder = tempfile::tempdir().unwrap();
    adapter.save(folder.path(), "some/model").unwrap();

    let ours = TensorFile::open(&folder.path().join(WEIGHTS)).unwrap();
    let theirs = TensorFile::open(&fixture("llama3/adapter").join(WEIGHTS)).unwrap();
    assert_eq!(ours.names(), theirs.names());
    for (name, shape, _) in adapter.tensors() {
        assert_eq!(ours.read(&name, &shape).unwrap(), theirs.read(&name, &shape).unwrap());
    }
    let again = Adapter::load(&model, folder.path()).unwrap();
    assert_eq!(
        (again.lora(), again.values().unwrap()),
        (adapter.lora(), adapter.values().unwrap())
    );
}

#[test]
fn layers_that_an_adapter_leaves_out_change_nothing() {
    let (model, whole) = load("qwen2");
    let folder = copy_of("qwen2/adapter");
    let is_kept = |name: &str| name.contains("q_proj") || name.contains("v_proj");
    let (kept, left_out): (Vec<_>, Vec<_>) = whole.tensors().partition(|(name, ..)| is_kept(name));
    let kept =
        kept.into_iter().map(|(name, shape, place)| (name, shape, &whole.values().unwrap()[place]));
    TensorFile::write(&folder.path().join(WEIGHTS), kept, ("format", "pt")).unwrap();

    let mut zeroed = whole.values().unwrap().to_vec();
    left_out.into_iter().for_each(|(.., place)| zeroed[place].fill(0.0));
    let logits = |adapter: Adapter| model.logits(Some(&adapter), &[3, 1, 4]).unwrap();
    let partial = Adapter::load(&model, folder.path()).unwrap();
    assert_eq!(logits(partial), logits(whole.with_values(zeroed).unwrap()));
}

#[test]
fn an_adapter_may_say_that_it_is_for_some_blocks_only() {
    let ((model, whole), folder) = (load("qwen2"), copy_of("qwen2/adapter"));
    let (kept, left_out): (Vec<_>, Vec<_>) =
        whole.tensors().partition(|(name, ..)| name.contains("layers.1."));
    let kept =
        kept.into_iter().map(|(name, shape, place)| (name, shape, &whole.values().unwrap()[place]));
    TensorFile::write(&folder.path().join(WEIGHTS), kept, ("format", "pt")).unwrap();
    edit(&folder.path().join("adapter_config.json"), &json!({"target_modules": "all-linear"}));
    assert!(Adapter::load(&model, folder.path()).unwrap_err().to_string().contains("it lacks"));

    edit(
        &folder.path().join("adapter_config.json"),
        &json!({"layers_to_transform": [1], "lora_alpha": 3.0}),
    );
    let mut zeroed = whole.values().unwrap().to_vec();
    left_out.into_iter().for_each(|(.., place)| zeroed[place].fill(0.0));
    let logits = |adapter: Adapter| model.logits(Some(&adapter), &[3, 1, 4]).unwrap();
    assert_eq!(
        logits(Adapter::load(&model, folder.path()).unwrap()),
        logits(whole.with_values(zeroed).unwrap())
    );
}

#[test]
fn a_saved_config_is_as_peft_writes_it() {
    let folder = tempfile::tempdir().unwrap();
    load("phi3").1.save(folder.path(), "some/model@v2").unwrap();
    let config: Value =
        serde_json::from_slice(&fs::read(folder.path().join("adapter_config.json")).unwrap())
            .unwrap();
    assert_eq!([&config["base_model_name_or_path"], &config["revision"]], ["some/model", "v2"]);
    assert_eq!(config["lora_alpha"].to_string(), "3");
    assert_eq!(
        config["target_modules"],
        json!(["qkv_proj", "o_proj", "gate_up_proj", "down_proj"])
    );
}

#[test]
fn a_merged_model_computes_what_its_adapter_did() {
    for name in FAMILIES {
        let ((model, _), folder) = (load(name), tempfile::tempdir().unwrap());
        let adapter =
            Adapter::load_for_folder(&fixture(name), &fixture(name).join("adapter")).unwrap();
        adapter.merge(&fixture(name), folder.path()).unwrap();
        let merged =
            Model::load(folder.path(), Device::Cpu).unwrap().logits(None, &[3, 1, 4]).unwrap();
        assert_close(&merged, &model.logits(Some(&adapter), &[3, 1, 4]).unwrap(), 1e-4);
    }
}

#[test]
fn an_adapter_for_another_model_is_refused() {
    let tiny = Shape::tiny(20);
    let adapter = Adapter::new(&random_model(tiny, 0), LoraSettings::default(), 0).unwrap();
    let folder = tempfile::tempdir().unwrap();
    adapter.save(folder.path(), "first/model").unwrap();

    for (other, reason) in [
        (random_model(Shape { hidden_size: 16, ..tiny }, 0), "is [8, 32], not [8, 16]"),
        (random_model(Shape { layers: 1, ..tiny }, 0), "has no place for"),
        (random_model(Shape { layers: 3, ..tiny }, 0), "it lacks"),
        (random_model(tiny, 1), "same shape, but other weights"),
    ] {
        let message = Adapter::load(&other, folder.path()).unwrap_err().to_string();
        assert!(message.contains("another model (it names `first/model`)"), "{message}");
        assert!(message.contains(reason), "{message}");
        assert!(other.logits(Some(&adapter), &[1]).unwrap_err().to_string().contains("another"));
    }
}

#[test]
fn variants_of_lora_are_refused_by_name() {
    let (model, _) = load("qwen2");
    for (change, reason) in [
        (json!({"peft_type": "IA3"}), "IA3"),
        (json!({"use_rslora": true}), "`use_rslora` is not supported"),
        (json!({"alpha_pattern": {"q_proj": 1}}), "alpha_pattern"),
        (json!({"init_lora_weights": "pissa"}), "pissa"),
        (json!({"modules_to_save": ["lm_head"]}), "`modules_to_save` is not supported"),
        (json!({"bias": "all"}), "`bias`"),
        (json!({"r": 0}), "rank must be from 1"),
        (json!({"lora_alpha": -1}), "alpha must be above 0"),
    ] {
        let folder = copy_of("qwen2/adapter");
        edit(&folder.path().join("adapter_config.json"), &change);
        let message = Adapter::load(&model, folder.path()).unwrap_err().to_string();
        assert!(message.contains("adapter_config.json") && message.contains(reason), "{message}");
    }
}

#[test]
fn a_failed_save_names_the_file_and_is_not_the_inputs_fault() {
    let (_, adapter) = load("qwen2");
    let not_a_folder = tempfile::NamedTempFile::new().unwrap();
    let error = adapter.save(not_a_folder.path(), "some/model").unwrap_err();
    assert!(error.to_string().contains(WEIGHTS) && !error.is_bad_input(), "{error}");
}

#[test]
fn all_weights_load_again_and_merge_into_the_same_model() {
    let (model, folder) = (load("llama3").0, tempfile::tempdir().unwrap());
    let start = Adapter::all_weights(&model).unwrap();
    let moved = start
        .with_values(start.values().unwrap().iter().map(|value| value * 1.01).collect())
        .unwrap();
    moved.save(&folder.path().join("adapter"), "base").unwrap();
    let again = Adapter::load(&model, &folder.path().join("adapter")).unwrap();
    assert_eq!((again.lora(), again.values().unwrap()), (None, moved.values().unwrap()));

    again.merge(&fixture("llama3"), &folder.path().join("merged")).unwrap();
    let merged = Model::load(&folder.path().join("merged"), Device::Cpu).unwrap();
    let logits = model.logits(Some(&moved), &[1, 2, 3]).unwrap();
    assert_eq!(merged.logits(None, &[1, 2, 3]).unwrap(), logits);
    assert_ne!(model.logits(None, &[1, 2, 3]).unwrap(), logits);
}
