//! The model alone, on random tokens.

use inoculate::prelude::Seed;
use inoculate_learner::trainer::{Example, Objective, Optimizer, Trainer};
use inoculate_model::{Adapter, Generated, Job, LoraSettings, Model, Sampler};
use serde_json::json;

use crate::timing::{Figures, Outcome, best_of_three, seconds};

/// Greedy jobs with unrelated prompts, and no end token.
pub fn random_jobs(model: &Model, count: u64, prompt_tokens: u64, max_tokens: usize) -> Vec<Job> {
    let ids = model.config().vocab_size.min(40_100) - 100;
    let prompt = |seed: u64| {
        (0..prompt_tokens).map(|at| 100 + Seed(seed).nth(at).below(ids) as u32).collect()
    };
    let job =
        |seed| Job { prompt: prompt(seed), max_tokens, temperature: 0.0, seed, stop: Vec::new() };
    (0..count).map(job).collect()
}

/// Fails unless every job has its reply, so that no failure is ever timed as work.
pub fn generate(
    sampler: &mut Sampler,
    adapter: Option<&Adapter>,
    jobs: &[Job],
) -> Outcome<Vec<Generated>> {
    Ok(sampler.generate(adapter, jobs).into_iter().collect::<Result<_, _>>()?)
}

/// Tokens a second, with an empty cache.
pub fn rate(model: &Model, tokens: u64, jobs: &[Job]) -> Outcome<f64> {
    Ok(tokens as f64 / best_of_three(|| generate(&mut Sampler::new(model), None, jobs))?)
}

pub fn prefill(model: &Model) -> Figures {
    let of = |batch, tokens| rate(model, batch * tokens, &random_jobs(model, batch, tokens, 1));
    Ok(json!([of(8, 128)?, of(1, 4096)?]))
}

pub fn decode(model: &Model) -> Figures {
    let of = |batch| rate(model, batch * 64, &random_jobs(model, batch, 1, 64));
    Ok(json!([of(1)?, of(8)?, of(32)?]))
}

/// Samples the `jobs` at a temperature of 1, as examples that all have an advantage.
pub fn examples(model: &Model, adapter: &Adapter, jobs: &[Job]) -> Outcome<Vec<Example>> {
    let warm = |(seed, job): (u64, &Job)| Job { seed, temperature: 1.0, ..job.clone() };
    let jobs = Vec::from_iter((0..).zip(jobs).map(warm));
    let replies = generate(&mut Sampler::new(model), Some(adapter), &jobs)?;
    let example = |(job, reply): (Job, Generated)| Example {
        advantage: (job.seed % 4) as f64 - 1.5,
        prompt: job.prompt,
        completion: reply.tokens,
        old_log_probs: reply.log_probs,
        temperature: 1.0,
        max_tokens: job.max_tokens,
    };
    Ok(jobs.into_iter().zip(replies).map(example).collect())
}

pub fn trainer(model: &Model, adapter: Adapter) -> Outcome<Trainer> {
    Ok(Trainer::new(model, adapter, Objective::default(), Optimizer::default())?)
}

/// A GRPO step of one prompt × 4, at so many `tokens` of context, of which 64 are the reply.
pub fn group(model: &Model, tokens: u64) -> Figures {
    let jobs = vec![random_jobs(model, 1, tokens - 64, 64).remove(0); 4];
    let mut trainer = trainer(model, Adapter::new(model, LoraSettings::default(), 0)?)?;
    let (elapsed, stats) =
        seconds(|| Ok(trainer.update(&examples(model, &trainer.adapter(), &jobs)?, 1e-4)?))?;
    Ok(json!({"seconds": elapsed, "update": stats}))
}
