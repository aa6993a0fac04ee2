//! Every code path agrees with `transformers` and `peft` in f32.

use inoculate_model::TensorFile;
use serde_json::json;

use super::*;

const TOLERANCE: f32 = 1e-4;

fn expected(name: &str) -> TensorFile {
    TensorFile::open(&fixture(name).join("expected.safetensors")).unwrap()
}

fn check_logits(name: &str, model: &Model, adapter: Option<&Adapter>, tensor: &str) {
    let first = &Weighted::read(name)[0];
    let tokens = [&first.prompt[..], &first.completion].concat();
    let theirs = expected(name).read(tensor, &[tokens.len(), model.config().vocab_size]).unwrap();
    assert_close(&model.logits(adapter, &tokens).unwrap(), &theirs, TOLERANCE);
}

fn logits_match_transformers_and_peft(path: CodePath) {
    for name in FAMILIES {
        let model = path.load_in_f32(&fixture(name));
        let adapter = Adapter::load(&model, &fixture(name).join("adapter")).unwrap();
        check_logits(name, &model, None, "logits");
        check_logits(name, &model, Some(&adapter), "adapted_logits");
    }
}
test_on!(logits_match_transformers_and_peft: cpu, portable, cuda, wgpu);

/// PyTorch computed each sequence alone. Here they share one tree, are split over a few, or (with a
/// budget of 1) have their activations recomputed.
fn gradients_match_pytorch_however_the_batch_is_split(path: CodePath) {
    for name in FAMILIES {
        let model = path.load_in_f32(&fixture(name));
        let adapter = Adapter::load(&model, &fixture(name).join("adapter")).unwrap();
        let file = expected(name);
        let tensors = adapter.tensors().map(|(name, shape, _)| file.read(&name, &shape).unwrap());
        let theirs: Vec<f32> = tensors.flatten().collect();
        let largest = theirs.iter().fold(0.0, |largest, value| value.abs().max(largest));
        for budget in [1000, 45, 1] {
            let ours = gradient(&model, &adapter, &Weighted::read(name), budget);
            assert_close(&ours, &theirs, TOLERANCE * largest);
        }
    }
}
test_on!(gradients_match_pytorch_however_the_batch_is_split: cpu, portable, cuda, wgpu);

fn token_gradients_match_pytorch(path: CodePath) {
    for name in FAMILIES {
        let model = path.load_in_f32(&fixture(name));
        let adapter = Adapter::load(&model, &fixture(name).join("adapter")).unwrap();
        let Weighted { prompt, completion, temperature, .. } = &Weighted::read(name)[0];
        let sequence = inoculate_model::Sequence { prompt, completion, temperature: *temperature };
        let ours = model.token_gradient(Some(&adapter), sequence, prompt.len() - 20..prompt.len());
        let theirs =
            expected(name).read("token_gradient", &[20, model.config().vocab_size]).unwrap();
        let largest = theirs.iter().fold(0.0, |largest, value| value.abs().max(largest));
        assert_close(&ours.unwrap(), &theirs, TOLERANCE * largest);
    }
}
test_on!(token_gradients_match_pytorch: cpu, portable, cuda, wgpu);

#[test]
fn the_older_spelling_of_rope_settings_gives_the_same_logits() {
    let folder = copy_of("llama3");
    let scaling = json!({
        "type": "llama3",
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 32,
    });
    let older = json!({"rope_parameters": null, "rope_theta": 500, "rope_scaling": scaling});
    edit(&folder.path().join("config.json"), &older);
    check_logits("llama3", &Model::load(folder.path(), Device::Cpu).unwrap(), None, "logits");
}

#[test]
fn so_do_the_older_spellings_of_gemma_and_phi() {
    let gemma = json!({
        "rope_parameters": null, "layer_types": null, "sliding_window_pattern": 2, "rope_theta": 900,
        "rope_local_base_freq": 50, "rope_scaling": {"rope_type": "linear", "factor": 8},
    });
    let phi = json!({
        "rope_parameters": null, "partial_rotary_factor": 0.75,
        "rope_scaling": {"type": "longrope", "short_factor": [1, 1.5, 2.5]},
    });
    for (name, older) in [("gemma3", gemma), ("phi4", phi)] {
        let folder = copy_of(name);
        edit(&folder.path().join("config.json"), &older);
        check_logits(name, &Model::load(folder.path(), Device::Cpu).unwrap(), None, "logits");
    }
}

/// A device that rounds to bf16 may differ from f32 only by what that rounding explains. PyTorch's
/// own bf16 is off by up to 0.062 here, by 0.16 on `gemma3_with_images`, and by 0.8 on `gemma3`, which so can show nothing.
fn a_device_in_its_own_precision_is_near_the_cpu(path: CodePath) {
    for name in FAMILIES.into_iter().filter(|&name| name != "gemma3") {
        let (model, (exact, adapter)) = (path.load(&fixture(name)), load(name));
        let [ours, theirs] =
            [model, exact].map(|model| gradient(&model, &adapter, &Weighted::read(name), 1000));
        let limit = if name == "gemma3_with_images" { 0.21 } else { 0.08 };
        assert!(distance(&ours, &theirs) < limit, "{name}: {}", distance(&ours, &theirs));
    }
}
test_on!(a_device_in_its_own_precision_is_near_the_cpu: cpu_bf16, cuda, wgpu);

fn the_gradient_of_all_weights_matches_pytorch(path: CodePath) {
    for name in FAMILIES {
        let model = path.load_in_f32(&fixture(name));
        let all = Adapter::all_weights(&model).unwrap();
        check_logits(name, &model, Some(&all), "logits");
        let file = TensorFile::open(&fixture(name).join("all_weights.safetensors")).unwrap();
        assert_eq!(file.names().len(), all.tensors().count());
        let tensors = all.tensors().map(|(name, shape, _)| file.read(&name, &shape).unwrap());
        let theirs: Vec<f32> = tensors.flatten().collect();
        let largest = theirs.iter().fold(0.0, |largest, value| value.abs().max(largest));
        for budget in [1000, 1] {
            let ours = gradient(&model, &all, &Weighted::read(name), budget);
            assert_close(&ours, &theirs, TOLERANCE * largest);
        }
    }
}
test_on!(the_gradient_of_all_weights_matches_pytorch: cpu, portable, cuda, wgpu);
