//! The model alone, on random tokens.

use std::{error::Error, path::Path};

use inoculate::{
    learner::trainer::{Example, Objective, Optimizer, Trainer},
    prelude::Seed,
};
use inoculate_model::{
    Adapter, Family, Job, JobError, LoraSettings, Model, ModelError, Sampler,
    testing::{Shape, random_checkpoint},
};
use serde_json::{Value, json};

use crate::timing::{Figures, best_of_three, seconds};

/// Greedy jobs with unrelated prompts.
pub fn random_jobs(count: u64, prompt_tokens: u64, max_tokens: usize) -> Vec<Job> {
    let prompt = |seed: u64| {
        (0..prompt_tokens).map(|at| 100 + Seed(seed).nth(at).below(40_000) as u32).collect()
    };
    let job =
        |seed| Job { prompt: prompt(seed), max_tokens, temperature: 0.0, seed, stop: Vec::new() };
    (0..count).map(job).collect()
}

/// Tokens a second, with an empty cache.
pub fn rate(model: &Model, tokens: u64, jobs: &[Job]) -> f64 {
    tokens as f64 / best_of_three(|| Sampler::new(model).generate(None, jobs))
}

pub fn prefill(model: &Model) -> Value {
    json!([(8, 128), (1, 4096)].map(|(batch, tokens)| rate(
        model,
        batch * tokens,
        &random_jobs(batch, tokens, 1)
    )))
}

pub fn decode(model: &Model) -> Value {
    json!([1, 8, 32].map(|batch| rate(model, batch * 64, &random_jobs(batch, 1, 64))))
}

/// Random weights in the shape of Qwen2.5-1.5B, which has 28 `layers`.
pub fn write_large(folder: &Path, layers: usize) -> Result<(), ModelError> {
    let mut shape = Shape::tiny(151_936);
    (shape.family, shape.layers, shape.hidden_size, shape.intermediate_size) =
        (Family::Qwen2, layers, 1536, 8960);
    (shape.heads, shape.key_value_heads) = (12, 2);
    random_checkpoint(folder, &shape, 0)
}

/// Samples the `jobs` at a temperature of 1, as examples that all have an advantage.
pub fn examples(model: &Model, adapter: &Adapter, jobs: &[Job]) -> Result<Vec<Example>, JobError> {
    let warm = |(seed, job): (u64, &Job)| Job { seed, temperature: 1.0, ..job.clone() };
    let jobs = Vec::from_iter((0..).zip(jobs).map(warm));
    let replies = Sampler::new(model).generate(Some(adapter), &jobs);
    let example = |(job, reply): (Job, Result<inoculate_model::Generated, _>)| {
        reply.map(|reply| Example {
            advantage: (job.seed % 4) as f64 - 1.5,
            prompt: job.prompt,
            completion: reply.tokens,
            old_log_probs: reply.log_probs,
            temperature: 1.0,
            max_tokens: job.max_tokens,
        })
    };
    jobs.into_iter().zip(replies).map(example).collect()
}

pub fn trainer(model: &Model) -> Result<Trainer, Box<dyn Error>> {
    let adapter = Adapter::new(model, LoraSettings::default(), 0)?;
    Ok(Trainer::new(model, adapter, Objective::default(), Optimizer::default())?)
}

/// A GRPO step of one prompt × 4, at so many `tokens` of context, of which 64 are the reply.
pub fn group(model: &Model, tokens: u64) -> Figures {
    let (jobs, mut trainer) = (vec![random_jobs(1, tokens - 64, 64).remove(0); 4], trainer(model)?);
    let (elapsed, stats) = seconds(|| -> Figures {
        Ok(json!(trainer.update(&examples(model, &trainer.adapter(), &jobs)?, 1e-4)?))
    });
    Ok(json!({"seconds": elapsed, "update": stats?}))
}
