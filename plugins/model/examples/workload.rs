//! Does a given amount of work, for `scripts/gpu_check.py` to count its launches and its memory.
//!
//! ```sh
//! workload MODEL_FOLDER DEVICE lora|all PROMPT_TOKENS REPLY_TOKENS UPDATES
//! workload MODEL_FOLDER DEVICE fill SAMPLERS
//! ```
//!
//! The first prints the bytes that `check` would estimate. The second prints the bytes that were
//! free, and those that the samplers' caches hold once they are full.

use std::error::Error;
use std::path::Path;

use inoculate_model::{
    Adapter, BATCH_TOKENS, Derivative, Differentiation, Formula, Job, LoraSettings, Model, Moments,
    Sampler, Sequence, Sizes, Step, Target,
};

const GROUP: u64 = 4;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let load = |folder: &str, device: &str| Model::load(Path::new(folder), device.parse()?);
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        [folder, device, "fill", samplers] => fill(&load(folder, device)?, samplers.parse()?),
        [folder, device, kind, prompt, reply, updates] => {
            let lora = (kind == "lora").then(LoraSettings::default);
            train(&load(folder, device)?, lora, prompt.parse()?, reply.parse()?, updates.parse()?)
        }
        _ => Err("the first lines of workload.rs give the usage".into()),
    }
}

/// Gives the samplers, in turn, more unrelated prompts than all the free memory would hold.
fn fill(model: &Model, count: usize) -> Result<(), Box<dyn Error>> {
    const PROMPT_TOKENS: usize = 4000;
    let free = model.device().free_memory().ok_or("the device does not say what is free")?;
    let sizes = Sizes::of(model.config());
    let prompts = free / (PROMPT_TOKENS * sizes.layers * sizes.key_width * 4);
    let mut samplers = Vec::from_iter((0..count).map(|_| Sampler::new(model)));
    for seed in 0..prompts {
        let prompt = vec![seed as u32; PROMPT_TOKENS];
        let job = Job { prompt, max_tokens: 2, temperature: 0.0, seed: 0, stop: Vec::new() };
        samplers[seed % count].generate(None, &[job]).remove(0)?;
    }
    println!("{free} {}", samplers.iter().map(Sampler::held_bytes).sum::<usize>());
    Ok(())
}

fn train(
    model: &Model,
    lora: Option<LoraSettings>,
    prompt_tokens: u32,
    max_tokens: usize,
    updates: usize,
) -> Result<(), Box<dyn Error>> {
    let start =
        lora.map_or_else(|| Adapter::all_weights(model), |lora| Adapter::new(model, lora, 0))?;

    let job = |seed| {
        let prompt = (0..prompt_tokens).map(|at| at % 50).chain([seed as u32]).collect();
        Job { prompt, max_tokens, temperature: 1.0, seed, stop: Vec::new() }
    };
    let jobs = Vec::from_iter((0..GROUP).map(job));
    let replies: Vec<_> =
        Sampler::new(model).generate(Some(&start), &jobs).into_iter().collect::<Result<_, _>>()?;
    let (sequences, targets): (Vec<_>, Vec<_>) = (jobs.iter().zip(&replies))
        .map(|(job, reply)| {
            let advantage = job.seed as f32 - 1.5;
            (
                Sequence { prompt: &job.prompt, completion: &reply.tokens, temperature: 1.0 },
                Target { old_log_probs: &reply.log_probs, advantage, weight: 1.0 },
            )
        })
        .unzip();

    let (mut adapter, mut moments) = (start.clone(), Moments::default());
    for _ in 0..updates {
        let derivative =
            Derivative::Formula(Formula::Clipped { low: 0.8, high: 1.2, beta: 0.01 }, &targets);
        let task = Differentiation {
            adapter: &adapter,
            reference: Some(&start),
            batch_tokens: BATCH_TOKENS,
            derivative,
        };
        let gradient = model.differentiate(&task, &sequences)?;
        let step = Step { rate: 1e-5, weight_decay: 0.01, max_grad_norm: 1.0 };
        adapter = moments.step(model, &adapter, gradient, step)?.ok_or("the weights overflowed")?;
    }

    let (sizes, device) = (Sizes::of(model.config()), model.device());
    let training = sizes.training(device, lora, BATCH_TOKENS);
    println!("{}", sizes.overhead(device) + sizes.loaded() + training.held + training.update());
    Ok(())
}
