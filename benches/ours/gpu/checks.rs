//! Holds a GPU to the CPU at a real model's widths, and to its promises about memory.

use inoculate_model::{
    Adapter, Device, Job, JobError, Model, ModelError, Sampler, Sequence,
    testing::{Shape, random_checkpoint},
};

use super::{is_small, row, scaled, trained_adapter, write_large};
use crate::{
    model::{examples, generate, random_jobs, trainer},
    timing::Outcome,
};

/// Rounding to bf16 explains this much: in a log-probability, and as a share of a gradient's length.
const LARGEST_GAP: f64 = 0.1;
const LARGEST_DISTANCE: f64 = 0.05;
/// The caches' budget, and what the pages that hold activations may add to it.
const CACHE_SHARE: f64 = 0.4;
const CACHE_SLACK: f64 = 0.02;

/// Runs the check of that name. After a shortage of memory, a process can run no other.
pub fn check(name: &str, device: Device) -> Outcome<()> {
    match name {
        "decoding" => decoding(device),
        "gradient" => gradient(device),
        "full-cache" => full_cache(&hungry_model(device)?),
        "sampling-shortage" => sampling_shortage(&hungry_model(device)?),
        "update-shortage" => update_shortage(&hungry_model(device)?),
        _ => Err(format!("there is no check called `{name}`").into()),
    }
}

fn require_under(what: &str, figure: f64, limit: f64) -> Outcome<()> {
    row(what, figure, &format!("must be under {}", limit as f32));
    if figure < limit { Ok(()) } else { Err(format!("{what} is too large").into()) }
}

/// The largest, or NaN if any is.
fn worst(figures: impl Iterator<Item = f32>) -> f64 {
    figures.map(f32::abs).max_by(f32::total_cmp).map_or(f64::NAN, f64::from)
}

/// Two layers on the device and on the CPU.
fn both(device: Device) -> Outcome<[Model; 2]> {
    let folder = tempfile::tempdir()?;
    write_large(folder.path(), 2)?;
    Ok([Model::load(folder.path(), device)?, Model::load(folder.path(), Device::Cpu)?])
}

/// The log-probabilities that the device samples with are those that the CPU gives the same tokens.
fn decoding(device: Device) -> Outcome<()> {
    let [model, cpu] = both(device)?;
    let adapter = trained_adapter(&model)?;
    // Long enough, even in a rehearsal, for the keys to be split.
    let shared = random_jobs(&model, 1, scaled(1000).max(300), 0).remove(0).prompt;
    for batch in [1, 8, 64, 200] {
        let with_shared = |own: Job| Job { prompt: [&shared[..], &own.prompt].concat(), ..own };
        let own_parts = random_jobs(&model, scaled(batch).max(1), 3, scaled(48) as usize);
        let sampled =
            examples(&model, &adapter, &Vec::from_iter(own_parts.into_iter().map(with_shared)))?;
        let sequences = Vec::from_iter(sampled.iter().map(|example| Sequence {
            prompt: &example.prompt,
            completion: &example.completion,
            temperature: 1.0,
        }));
        let exact = cpu.score(Some(&adapter), &sequences, 4096)?;
        let ours = sampled.iter().flat_map(|example| &example.old_log_probs);
        let gaps = ours.zip(exact.iter().flatten()).map(|(ours, exact)| ours - exact.log_prob);
        let what = format!("At batch {batch}, a log-probability's largest gap to the CPU's");
        require_under(&what, worst(gaps), LARGEST_GAP)?;
    }
    Ok(())
}

/// Each matrix's gradient counts alone, so that a wrong small one cannot hide among large ones.
fn gradient(device: Device) -> Outcome<()> {
    let [model, cpu] = both(device)?;
    let adapter = trained_adapter(&model)?;
    let jobs = random_jobs(&model, 4, scaled(320), 40);
    let sampled = examples(&model, &adapter, &jobs)?;
    let (_, ours) = trainer(&model, adapter.clone())?.gradient(&sampled)?;
    let (_, exact) = trainer(&cpu, adapter.clone())?.gradient(&sampled)?;
    let distances = adapter.tensors().map(|(_, _, place)| {
        let (ours, exact) = (&ours[place.clone()], &exact[place]);
        let gaps: f32 = ours.iter().zip(exact).map(|(ours, exact)| (ours - exact).powi(2)).sum();
        (gaps / exact.iter().map(|value| value * value).sum::<f32>()).sqrt()
    });
    require_under(
        "A gradient's largest distance from the CPU's",
        worst(distances),
        LARGEST_DISTANCE,
    )
}

/// A model whose tokens take much memory and little arithmetic.
fn hungry_model(device: Device) -> Outcome<Model> {
    let (layers, hidden_size, heads) = if is_small() { (8, 64, 1) } else { (48, 1024, 8) };
    let shape = Shape { layers, hidden_size, heads, key_value_heads: heads, ..Shape::tiny(1024) };
    let folder = tempfile::tempdir()?;
    random_checkpoint(folder.path(), &shape, 0)?;
    Ok(Model::load(folder.path(), device)?)
}

fn free_bytes(model: &Model) -> Outcome<f64> {
    Ok(model.device().free_memory().ok_or("this device does not say what is free")? as f64)
}

/// Unrelated jobs whose keys and values take about so many `bytes` in bf16.
fn jobs_that_take(model: &Model, bytes: f64) -> Vec<Job> {
    let (config, length) = (model.config(), scaled(512));
    let job_bytes = length as usize * config.layers * config.hidden_size * 4;
    random_jobs(model, (bytes as usize / job_bytes) as u64, length - 4, 4)
}

/// Two samplers are each given more than the whole budget would hold.
fn full_cache(model: &Model) -> Outcome<()> {
    let jobs = jobs_that_take(model, 0.5 * free_bytes(model)?);
    let (first_jobs, mut samplers) = (&jobs[..16], [(); 2].map(|()| Sampler::new(model)));
    let before = generate(&mut samplers[0], None, first_jobs)?;
    let free = free_bytes(model)? + samplers[0].held_bytes() as f64;
    for sampler in &mut samplers {
        jobs.chunks(16).try_for_each(|some| generate(sampler, None, some).map(drop))?;
    }
    let after = generate(&mut samplers[0], None, first_jobs)?;

    let held = samplers.iter().map(Sampler::held_bytes).sum::<usize>() as f64 / free;
    row("The share of the free memory that two caches hold", held, "");
    if held < 0.75 * CACHE_SHARE {
        return Err("the caches did not fill their budget".into());
    }
    let taken = 1.0 - free_bytes(model)? / free;
    require_under("The share that the driver says is gone", taken, CACHE_SHARE + CACHE_SLACK)?;
    // Later tokens may differ, where two are nearly as likely.
    let gaps = before.iter().zip(&after).map(|(old, new)| old.log_probs[0] - new.log_probs[0]);
    require_under("A log-probability's largest change after eviction", worst(gaps), LARGEST_GAP)
}

fn sampling_shortage(model: &Model) -> Outcome<()> {
    let jobs = jobs_that_take(model, 1.5 * free_bytes(model)?);
    let replies = Sampler::with_cache_bytes(model, usize::MAX).generate(None, &jobs);
    let shortage = Err(JobError::DeviceFailed(ModelError::OutOfMemory.to_string()));
    match replies.iter().find(|reply| **reply != shortage) {
        Some(other) => Err(format!("a job gave {other:?}").into()),
        None => stays_failed(model, "sampling"),
    }
}

fn update_shortage(model: &Model) -> Outcome<()> {
    // Activations take several times the room of keys and values.
    let jobs = jobs_that_take(model, 0.5 * free_bytes(model)?);
    let sequences = Vec::from_iter(jobs.iter().map(|job| Sequence {
        prompt: &job.prompt,
        completion: &[0],
        temperature: 1.0,
    }));
    let adapter = Adapter::new(model, super::LORA, 0)?;
    match model.gradient(&adapter, &sequences, usize::MAX, |_, _| 1.0) {
        Err(ModelError::OutOfMemory) => stays_failed(model, "an update"),
        Err(other) => Err(other.into()),
        Ok(_) => Err("a gradient that cannot fit gave a result".into()),
    }
}

fn stays_failed(model: &Model, work: &str) -> Outcome<()> {
    if model.logits(None, &[1]).is_ok() {
        return Err("the device gave a result after it had failed".into());
    }
    println!("| A shortage of memory in {work} | an error, and no later result | |");
    Ok(())
}
