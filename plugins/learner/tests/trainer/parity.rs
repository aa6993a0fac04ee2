//! Three steps of GRPO agree with the same steps in PyTorch, which `scripts/model_parity.py` took.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use inoculate_model::TensorFile;
use serde::Deserialize;

use super::*;

#[derive(Deserialize)]
struct Steps {
    examples: Vec<Recorded>,
    losses: HashMap<String, [f64; 3]>,
}

#[derive(Deserialize)]
struct Recorded {
    prompt: Vec<u32>,
    completion: Vec<u32>,
    old_log_probs: Vec<f32>,
    temperature: f32,
    weight: f64,
}

#[test]
fn loss_gradient_and_weights_match_pytorch() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/trainer/fixture");
    let model = Model::load(&folder, Device::Cpu).unwrap();
    let start = Adapter::load(&model, &folder.join("adapter")).unwrap();
    let steps: Steps =
        serde_json::from_slice(&fs::read(folder.join("steps.json")).unwrap()).unwrap();
    let example = |Recorded { prompt, completion, old_log_probs, temperature, weight }| Example {
        prompt,
        completion,
        old_log_probs,
        temperature,
        max_tokens: 16,
        advantage: weight,
    };
    let examples: Vec<_> = steps.examples.into_iter().map(example).collect();
    let file = TensorFile::open(&folder.join("expected.safetensors")).unwrap();

    for reduction in REDUCTIONS {
        let expected = |part: &str| -> Vec<f32> {
            let read = |(name, shape, _): (_, Vec<_>, _)| {
                file.read(&format!("{reduction:?}.{part}.{name}"), &shape).unwrap()
            };
            start.tensors().flat_map(read).collect()
        };
        let objective = Objective { clip_low: 0.2, clip_high: 0.28, beta: 0.3, reduction };
        let optimizer = Optimizer { max_grad_norm: 0.05, ..Optimizer::default() };
        let mut trainer = Trainer::new(&model, start.clone(), objective, optimizer).unwrap();

        let mut last_gradient = Vec::new();
        for theirs in steps.losses[&format!("{reduction:?}")] {
            last_gradient = trainer.gradient(&examples).unwrap().1;
            let stats = trainer.update(&examples, RATE).unwrap();
            assert!((stats.loss - theirs).abs() < 1e-5, "{reduction:?}: {stats:?}, not {theirs}");
            assert!(stats.clipped > 0.0 && stats.grad_norm > 0.05, "both clips must be at work");
        }
        assert_close(&last_gradient, &expected("last_gradient"), 1e-4);
        assert_close(trainer.adapter().values().unwrap(), &expected("weights"), 1e-5);
    }
}
