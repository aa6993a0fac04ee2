//! Tests of the trainer through its public API, and the helpers that they share.

mod devices;
mod faults;
mod learning;
mod parity;
mod resuming;
mod twin;

use inoculate_learner::trainer::{Example, Objective, Optimizer, Reduction, Trainer};
use inoculate_model::testing::{Shape, random_checkpoint};
use inoculate_model::{Adapter, Device, Job, LoraSettings, Model, Sampler};

const VOCABULARY: u32 = 12;
/// Ends a reply. It is 0 because padding usually is, so mistaking one for the other would show.
const END: u32 = 0;
const RATE: f64 = 0.01;
const REDUCTIONS: [Reduction; 3] = [Reduction::Grpo, Reduction::Dapo, Reduction::DrGrpo];

fn tiny_model(seed: u64) -> Model {
    tiny_model_on(Device::Cpu, seed)
}

fn tiny_model_on(device: Device, seed: u64) -> Model {
    let folder = tempfile::tempdir().unwrap();
    random_checkpoint(folder.path(), &Shape::tiny(VOCABULARY as usize), seed).unwrap();
    Model::load(folder.path(), device).unwrap()
}

fn fresh(model: &Model) -> Adapter {
    Adapter::new(model, LoraSettings::default(), 0).unwrap()
}

fn trainer(model: &Model, start: Adapter, beta: f64) -> Trainer {
    let objective = Objective { beta, ..Objective::default() };
    Trainer::new(model, start, objective, Optimizer::default()).unwrap()
}

/// Eight replies to each of two prompts, with the advantages that `reward` earns them.
fn roll_out(
    sampler: &mut Sampler,
    adapter: &Adapter,
    temperature: f32,
    step: u64,
    reward: impl Fn(&[u32], &[u32]) -> f64,
) -> Vec<Example> {
    let mut examples = Vec::new();
    for (group, prompt) in (2 * step..).zip([vec![5, 6, 7, 1], vec![5, 6, 7, 8, 9, 2]]) {
        let job = |seed| Job {
            prompt: prompt.clone(),
            max_tokens: 6,
            temperature,
            seed,
            stop: vec![END],
        };
        let jobs: Vec<_> = (8 * group..8 * (group + 1)).map(job).collect();
        let replies: Vec<_> =
            sampler.generate(Some(adapter), &jobs).into_iter().flatten().collect();
        let mean = replies.iter().map(|reply| reward(&prompt, &reply.tokens)).sum::<f64>() / 8.0;
        examples.extend(replies.into_iter().map(|reply| Example {
            prompt: prompt.clone(),
            advantage: reward(&prompt, &reply.tokens) - mean,
            completion: reply.tokens,
            old_log_probs: reply.log_probs,
            temperature,
            max_tokens: 6,
        }));
    }
    examples
}

/// Pays for repeating the prompt's last token.
fn echoes(prompt: &[u32], reply: &[u32]) -> f64 {
    reply.iter().filter(|&token| Some(token) == prompt.last()).count() as f64
}

/// A batch whose advantages nearly all differ from zero.
fn batch(model: &Model, adapter: &Adapter, step: u64) -> Vec<Example> {
    let sum = |_: &[u32], reply: &[u32]| f64::from(reply.iter().sum::<u32>()) / 10.0;
    roll_out(&mut Sampler::new(model), adapter, 0.9, step, sum)
}

/// Compares to within `tolerance` of the largest value, which must not be zero.
#[track_caller]
fn assert_close(ours: &[f32], theirs: &[f32], tolerance: f32) {
    let largest = theirs.iter().fold(0.0, |largest, value| value.abs().max(largest));
    assert!(largest > 0.0 && ours.len() == theirs.len());
    for (index, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
        assert!(
            (ours - theirs).abs() <= tolerance * largest,
            "value {index} is {ours}, not {theirs}"
        );
    }
}
