//! A tiny model really learns.

use std::io::Write;

use super::*;

fn greedy(model: &Model, adapter: &Adapter) -> Vec<Vec<u32>> {
    let examples = roll_out(&mut Sampler::new(model), adapter, 0.0, 0, echoes);
    examples.into_iter().step_by(8).map(|example| example.completion).collect()
}

#[test]
fn grpo_teaches_a_different_reply_to_each_prompt() {
    learn_by_grpo(Device::Cpu);
}

#[test]
fn grpo_teaches_in_bf16() {
    match Device::CpuBf16.probe() {
        Ok(()) => learn_by_grpo(Device::CpuBf16),
        // Not `eprintln!`, whose output the test harness hides.
        Err(why) => _ = writeln!(std::io::stderr(), "skipped: grpo_teaches_in_bf16: {why}"),
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU, and the feature `cuda`"]
fn grpo_teaches_on_cuda() {
    learn_by_grpo(Device::Cuda);
}

#[test]
#[ignore = "needs a GPU, and the feature `wgpu`"]
fn grpo_teaches_on_wgpu() {
    learn_by_grpo(Device::Wgpu);
}

fn learn_by_grpo(device: Device) {
    let model = tiny_model_on(device, 0);
    let wanted = [vec![1; 6], vec![2; 6]];
    assert_ne!(greedy(&model, &fresh(&model)), wanted);

    let mut trainer = trainer(&model, fresh(&model), 0.0);
    let mut sampler = Sampler::new(&model);
    for step in 0..60 {
        let examples = roll_out(&mut sampler, &trainer.adapter(), 1.0, step, echoes);
        trainer.update(&examples, RATE / 2.0).unwrap();
    }
    assert_eq!(greedy(&model, &trainer.adapter()), wanted, "on {device}");
}

#[test]
fn imitation_teaches_the_given_replies() {
    let model = tiny_model(0);
    let wanted = [vec![3, 1, 4, END], vec![2, 7, END]];
    let sampled = batch(&model, &fresh(&model), 0).into_iter().step_by(8);
    let examples: Vec<_> = sampled
        .zip(wanted.clone())
        .map(|(one, completion)| Example { completion, ..one })
        .collect();

    let mut trainer = trainer(&model, fresh(&model), 0.0);
    let losses: Vec<_> = (0..30).map(|_| trainer.imitate(&examples, RATE).unwrap().loss).collect();
    assert!(losses[29] < losses[0] / 4.0, "{losses:?}");
    assert_eq!(greedy(&model, &trainer.adapter()), wanted);
}
