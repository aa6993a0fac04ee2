//! The table of `benches/gpu`, from random weights in the shape of Qwen2.5-1.5B.

use std::error::Error;

use inoculate_model::{Device, Model, Sampler};

use crate::{
    model::{examples, group, random_jobs, rate, trainer, write_large},
    timing::best_of_three,
};

/// Rounding to bf16 explains a gradient that is this far from the CPU's, as a share of its length.
const LARGEST_DISTANCE: f32 = 0.05;
const DECODED: u64 = 128;

pub fn print_table(device: Device) -> Result<(), Box<dyn Error>> {
    device.probe()?;
    println!("| Work | `{device}` | Aim |\n|---|---|---|");
    let distance = distance_from_cpu(device)?;
    println!(
        "| The gradient's distance from the CPU's | {distance:.4} | under {LARGEST_DISTANCE} |"
    );
    if distance.is_nan() || distance > LARGEST_DISTANCE {
        return Err("the device computes something else than the CPU".into());
    }

    let folder = tempfile::tempdir()?;
    write_large(folder.path(), 28)?;
    let model = Model::load(folder.path(), device)?;
    let mut trainer = trainer(&model)?;
    let row =
        |work: &str, rate: f64, aim: &str| println!("| {work} | {rate:.0} tokens/s | {aim} |");
    row("Prefill, 16 × 1,024", rate(&model, 16 * 1024, &random_jobs(16, 1024, 1)), "");
    for (batch, aim) in [(1, "250"), (8, ""), (64, "8,000")] {
        for (adapter, with) in [(None, ""), (Some(trainer.adapter()), ", with an adapter")] {
            // After the first run the prompts are cached, and only decoding is timed.
            let (mut sampler, mut jobs) =
                (Sampler::new(&model), random_jobs(batch, 1024 - DECODED / 2, DECODED as usize));
            let elapsed = best_of_three(|| {
                jobs.iter_mut()
                    .for_each(|job| (job.seed, job.temperature) = (job.seed + batch, 1.0));
                sampler.generate(adapter.as_ref(), &jobs)
            });
            row(
                &format!("Decoding at batch {batch}{with}"),
                (batch * DECODED) as f64 / elapsed,
                aim,
            );
        }
    }
    let unrelated = examples(&model, &trainer.adapter(), &random_jobs(32, 768, 256))?;
    trainer.update(&unrelated, 1e-7)?;
    let elapsed = best_of_three(|| trainer.update(&unrelated, 1e-7));
    row("Training, 32 × (768 + 256), with nothing shared", 32.0 * 1024.0 / elapsed, "12,000");
    let elapsed = best_of_three(|| group(&model, 1024));
    println!("| A GRPO step of one prompt × 4 | {elapsed:.2} s | |");
    Ok(())
}

/// With two layers, on replies that the device sampled.
fn distance_from_cpu(device: Device) -> Result<f32, Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    write_large(folder.path(), 2)?;
    let (model, cpu) =
        (Model::load(folder.path(), device)?, Model::load(folder.path(), Device::Cpu)?);
    let sampled = examples(&model, &trainer(&model)?.adapter(), &random_jobs(4, 200, 40))?;
    let (ours, exact) =
        (trainer(&model)?.gradient(&sampled)?.1, trainer(&cpu)?.gradient(&sampled)?.1);
    let gaps: f32 = ours.iter().zip(&exact).map(|(ours, exact)| (ours - exact).powi(2)).sum();
    Ok((gaps / exact.iter().map(|value| value * value).sum::<f32>()).sqrt())
}
