//! A GPU's speed, at 1,024 tokens of context. `benches/peers/gpu.py` does the same work.

use inoculate_model::{Adapter, Job, Model, Sampler};

use super::{LORA, is_small, row, scaled, trained_adapter};
use crate::{
    model::{examples, generate, random_jobs, rate, trainer},
    timing::{Outcome, best_of_three},
};

/// Times the work of that name.
pub fn time(name: &str, model: &Model) -> Outcome<()> {
    let adapter = trained_adapter(model)?;
    match name {
        "prefill" => prefill(model),
        "decoding" => decoding(model, &adapter),
        "training" => training(model, adapter),
        "step" => step(model),
        _ => Err(format!("there is no work called `{name}`").into()),
    }
}

fn prefill(model: &Model) -> Outcome<()> {
    let tokens = scaled(1024);
    row("Prefill", rate(model, 16 * tokens, &random_jobs(model, 16, tokens, 1))?, "tokens/s");
    Ok(())
}

fn decoding(model: &Model, adapter: &Adapter) -> Outcome<()> {
    let decoded = scaled(128);
    for batch in [1, 8, 64] {
        for (adapter, with) in [(None, ""), (Some(adapter), ", with an adapter")] {
            let mut sampler = Sampler::new(model);
            let count = if is_small() { batch.min(9) } else { batch };
            let mut jobs = random_jobs(model, count, scaled(960), decoded as usize);
            // After the first run the prompts are cached. New seeds give replies that are not.
            let elapsed = best_of_three(|| {
                for job in &mut jobs {
                    (job.seed, job.temperature) = (job.seed + count, 1.0);
                }
                generate(&mut sampler, adapter, &jobs)
            })?;
            let rate = (count * decoded) as f64 / elapsed;
            row(&format!("Decoding at batch {batch}{with}"), rate, "tokens/s");
        }
    }
    Ok(())
}

/// 32 sequences, of whose tokens the last quarter is the reply.
fn training(model: &Model, adapter: Adapter) -> Outcome<()> {
    let count = scaled(32);
    let jobs = random_jobs(model, count, scaled(768), scaled(256) as usize);
    let (unrelated, mut trainer) = (examples(model, &adapter, &jobs)?, trainer(model, adapter)?);
    let elapsed = best_of_three(|| Ok(trainer.update(&unrelated, 1e-7)?))?;
    row("Training, with nothing shared", (count * scaled(1024)) as f64 / elapsed, "tokens/s");
    Ok(())
}

/// 8 prompts × 4 that share 1,500 tokens and have 16 of their own, with replies of 64.
fn step(model: &Model) -> Outcome<()> {
    let shared = random_jobs(model, 1, scaled(1500), 0).remove(0).prompt;
    let with_shared =
        |own: Job| vec![Job { prompt: [&shared[..], &own.prompt].concat(), ..own }; 4];
    let own_parts = random_jobs(model, 8, scaled(16), scaled(64) as usize);
    let jobs = Vec::from_iter(own_parts.into_iter().flat_map(with_shared));
    let mut trainer = trainer(model, Adapter::new(model, LORA, 0)?)?;
    let elapsed = best_of_three(|| {
        let sampled = examples(model, &trainer.adapter(), &jobs)?;
        Ok(trainer.update(&sampled, 1e-7)?)
    })?;
    row("A GRPO step with a shared prompt", elapsed, "s");
    Ok(())
}
