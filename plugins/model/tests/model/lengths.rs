//! Prompts that span several tiles and pages, with heads and widths as large as real ones.

use inoculate_model::{
    Job, Sampler,
    testing::{Family, Shape, random_checkpoint},
};
use serde_json::json;

use super::*;

/// With biases, heads of 128 values, and every side large enough for a GPU's large products.
fn checkpoint() -> TempDir {
    let tiny = Shape { family: Family::Qwen2, layers: 1, ..Shape::tiny(160) };
    let shape =
        Shape { hidden_size: 256, intermediate_size: 528, heads: 2, key_value_heads: 1, ..tiny };
    let folder = tempfile::tempdir().unwrap();
    random_checkpoint(folder.path(), &shape, 0).unwrap();
    folder
}

/// One whose window is shorter than the prompts.
fn windowed() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    random_checkpoint(folder.path(), &Shape::tiny(50), 0).unwrap();
    edit(
        &folder.path().join("config.json"),
        &json!({"model_type": "mistral", "sliding_window": 150}),
    );
    folder
}

/// Replies to prompts that share 270 tokens, and the log-probabilities that they were sampled with.
fn sample(model: &Model, adapter: &Adapter, count: u32) -> (Vec<Weighted>, Vec<f32>) {
    let job = |seed: u32| {
        let prompt =
            (0..270).map(|at| at * at % 31).chain((0..seed % 3).map(|_| seed % 31)).collect();
        Job { prompt, max_tokens: 6, temperature: 1.0, seed: seed.into(), stop: Vec::new() }
    };
    let jobs = Vec::from_iter((0..count).map(job));
    let replies =
        Sampler::new(model).generate(Some(adapter), &jobs).into_iter().map(Result::unwrap);
    let (mut all, mut log_probs) = (Vec::new(), Vec::new());
    for (Job { prompt, seed, .. }, reply) in jobs.into_iter().zip(replies) {
        all.push(Weighted {
            prompt,
            completion: reply.tokens,
            temperature: 1.0,
            weight: seed as f32 - 8.5,
        });
        log_probs.extend(reply.log_probs);
    }
    (all, log_probs)
}

fn check(load: impl Fn(&Path) -> Model, tolerance: f32) {
    for folder in [checkpoint(), windowed()] {
        let (model, exact) = (load(folder.path()), CodePath::Portable.load(folder.path()));
        let adapter = busy_adapter(&exact);
        let (all, log_probs) = sample(&model, &adapter, 35);
        let sequences = Vec::from_iter(all.iter().map(Weighted::sequence));
        let scores = exact.score(Some(&adapter), &sequences, 1000).unwrap();
        let expected = Vec::from_iter(scores.iter().flatten().map(|score| score.log_prob));
        assert_close(&log_probs, &expected, 4.0 * tolerance);

        for adapter in [adapter, Adapter::all_weights(&exact).unwrap()] {
            let [ours, theirs] = [&model, &exact].map(|model| gradient(model, &adapter, &all, 250));
            for (name, _, at) in adapter.tensors() {
                let distance = distance(&ours[at.clone()], &theirs[at]);
                assert!(distance < tolerance, "{name} is off by {distance}");
            }
        }
    }
}

fn long_prompts_give_what_plain_tensor_operations_do(path: CodePath) {
    check(|folder| path.load_in_f32(folder), 1e-4);
}
test_on!(long_prompts_give_what_plain_tensor_operations_do: cpu, wgpu);

fn in_bf16_they_differ_only_by_rounding(path: CodePath) {
    check(|folder| path.load(folder), 0.05);
}
test_on!(in_bf16_they_differ_only_by_rounding: cpu_bf16, cuda);
