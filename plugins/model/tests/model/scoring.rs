//! Scores and gradients at sizes that cross the kernels' blocks, tiles and chunks.

use inoculate_model::testing::{Family, Shape, random_checkpoint};

use super::*;

/// Wider than a strip of columns, and with more query heads to a key than a vector has lanes.
fn wide_model(path: CodePath) -> Model {
    let tiny = Shape::tiny(1700);
    let shape =
        Shape { hidden_size: 136, intermediate_size: 200, heads: 17, key_value_heads: 1, ..tiny };
    let folder = tempfile::tempdir().unwrap();
    random_checkpoint(folder.path(), &Shape { family: Family::Qwen3, ..shape }, 0).unwrap();
    path.load_in_f32(folder.path())
}

fn many_sequences() -> Vec<Weighted> {
    let one = |index: u32| Weighted {
        prompt: (0..40 + index / 4).collect(),
        completion: (0..9 + index).map(|place| (place * place * 31 + index * 131) % 1700).collect(),
        temperature: 0.6 + 0.3 * (index % 2) as f32,
        weight: index as f32 - 5.5,
    };
    (0..12).map(one).collect()
}

fn the_gradient_is_that_of_the_cpu_kernels(path: CodePath) {
    let (cpu, all) = (wide_model(CodePath::Kernels(Device::Cpu)), many_sequences());
    let adapter = busy_adapter(&cpu);
    let expected = gradient(&cpu, &adapter, &all, 1000);
    let largest = expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
    assert_close(&gradient(&wide_model(path), &adapter, &all, 1000), &expected, 1e-4 * largest);
}
test_on!(the_gradient_is_that_of_the_cpu_kernels: portable, cuda, wgpu);

#[test]
fn the_number_of_threads_does_not_change_the_gradient() {
    let (model, all) = (wide_model(CodePath::Kernels(Device::Cpu)), many_sequences());
    let adapter = busy_adapter(&model);
    let [one, many] = [1, 7].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| gradient(&model, &adapter, &all, 1000))
    });
    assert_eq!(one, many);
}

/// Nothing is padded, so longer and shorter neighbours cannot show in a sequence's scores.
fn scores_are_those_of_each_sequence_alone(path: CodePath) {
    let all = many_sequences();
    let sequences: Vec<_> = all.iter().map(Weighted::sequence).collect();
    let model = wide_model(path);
    for (one, scores) in all.iter().zip(model.score(None, &sequences, 1000).unwrap()) {
        let logits = model.logits(None, &[&one.prompt[..], &one.completion].concat()).unwrap();
        let rows = logits.chunks(1700).skip(one.prompt.len() - 1);
        assert_eq!(scores.len(), one.completion.len());
        for ((row, &token), score) in rows.zip(&one.completion).zip(scores) {
            let tempered = row.iter().map(|logit| f64::from(logit / one.temperature));
            let log_total = tempered.clone().map(f64::exp).sum::<f64>().ln();
            let log_probs: Vec<_> = tempered.map(|logit| logit - log_total).collect();
            let entropy: f64 = log_probs.iter().map(|log_prob| -log_prob.exp() * log_prob).sum();
            let plain = [log_probs[token as usize] as f32, entropy as f32];
            assert_close(&[score.log_prob, score.entropy], &plain, 1e-4);
        }
    }
}
test_on!(scores_are_those_of_each_sequence_alone: cpu, portable, cuda, wgpu);

#[test]
fn a_sequence_that_cannot_be_scored_is_named() {
    let (model, _) = load("qwen2");
    let good = Sequence { prompt: &[1], completion: &[2], temperature: 1.0 };
    for (bad, reason) in [
        (Sequence { prompt: &[], ..good }, "sequence 1: the prompt is empty"),
        (Sequence { completion: &[99], ..good }, "token 99 is outside the vocabulary of 37"),
        (Sequence { completion: &[1; 128], ..good }, "129 tokens exceed"),
        (Sequence { temperature: f32::NAN, ..good }, "temperature must be above 0"),
    ] {
        let message = model.score(None, &[good, bad], 100).unwrap_err().to_string();
        assert!(message.contains(reason), "{message}");
    }
}
