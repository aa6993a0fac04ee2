//! A tiny model really learns.

use super::*;

fn greedy(model: &Model, adapter: &Adapter) -> Vec<Vec<u32>> {
    let examples = roll_out(&mut Sampler::new(model), adapter, 0.0, 0, echoes);
    examples.into_iter().step_by(8).map(|example| example.completion).collect()
}

#[test]
fn grpo_teaches_a_different_reply_to_each_prompt_on_every_device() {
    let devices = [Device::Cpu, Device::CpuBf16, Device::Cuda, Device::Wgpu].into_iter();
    devices.filter(|device| device.probe().is_ok()).for_each(learn_by_grpo);
}

fn learn_by_grpo(device: Device) {
    let model = tiny_model_on(device, 0);
    let wanted = [vec![1; 6], vec![2; 6]];
    assert_ne!(greedy(&model, &fresh(&model)), wanted);

    let (mut trainer, mut sampler) = (trainer(&model, fresh(&model), 0.0), Sampler::new(&model));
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
