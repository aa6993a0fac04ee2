//! The Rust half of `scripts/model_parity.py check`, which runs it and compares what it writes.
//!
//! Given `MODEL_FOLDER WORK_FOLDER DEVICE`, it reads `sequences.json` in the work folder, and writes
//! there a random adapter, the logits with and without it, all scores, and the gradients of
//! the adapter and of the first prompt's last tokens.

use std::error::Error;
use std::fs;
use std::path::Path;

use inoculate_model::{Adapter, LoraSettings, Model, Sequence, TensorFile};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde::Deserialize;

#[derive(Deserialize)]
struct Scored {
    prompt: Vec<u32>,
    completion: Vec<u32>,
    temperature: f32,
    weight: f32,
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [folder, work, device] = &arguments[..] else {
        return Err("usage: parity MODEL_FOLDER WORK_FOLDER DEVICE".into());
    };
    let (model, work) = (Model::load(Path::new(folder), device.parse()?)?, Path::new(work));
    let scored: Vec<Scored> = serde_json::from_slice(&fs::read(work.join("sequences.json"))?)?;

    let fresh = Adapter::new(&model, LoraSettings::default(), 0)?;
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let shaken = fresh.values()?.iter().map(|value| value + random.random_range(-0.02..0.02));
    let adapter = fresh.with_values(shaken.collect())?;
    adapter.save(&work.join("adapter"), folder)?;

    let first = scored.first().ok_or("there are no sequences")?;
    let tokens = [&first.prompt[..], &first.completion].concat();
    let (plain, adapted) = (model.logits(None, &tokens)?, model.logits(Some(&adapter), &tokens)?);
    let sequences: Vec<_> = (scored.iter())
        .map(|s| Sequence {
            prompt: &s.prompt,
            completion: &s.completion,
            temperature: s.temperature,
        })
        .collect();
    let mut log_probs = Vec::from_iter(scored.iter().map(|own| vec![0.0; own.completion.len()]));
    let gradient = model.gradient(&adapter, &sequences, 1024, |at, score| {
        log_probs[at.sequence][at.token] = score.log_prob;
        scored[at.sequence].weight
    })?;
    let log_probs = log_probs.concat();

    let span = first.prompt.len().saturating_sub(20)..first.prompt.len();
    let span_shape = vec![span.len(), model.config().vocab_size];
    let token_gradient = model.token_gradient(Some(&adapter), sequences[0], span)?;

    let shape = vec![tokens.len(), model.config().vocab_size];
    let logits = [("logits", &plain), ("adapted_logits", &adapted)]
        .map(|(name, values)| (name.to_owned(), shape.clone(), &values[..]));
    let gradients = adapter.tensors().map(|(name, shape, place)| (name, shape, &gradient[place]));
    let tensors = logits
        .into_iter()
        .chain([("log_probs".to_owned(), vec![log_probs.len()], &log_probs[..])])
        .chain([("token_gradient".to_owned(), span_shape, &token_gradient[..])])
        .chain(gradients);
    Ok(TensorFile::write(&work.join("results.safetensors"), tensors, ("device", device))?)
}
