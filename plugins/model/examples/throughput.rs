//! Measures a model's speed on random tokens, in tokens a second.
//!
//! ```sh
//! cargo run --release -p inoculate_model --example throughput -- MODEL_FOLDER [DEVICE]
//! ```

use std::error::Error;
use std::path::Path;
use std::time::Instant;

use inoculate_model::{Adapter, Device, Job, LoraSettings, Model, Sampler, Sequence};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

const BATCH_TOKENS: usize = 1024;

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let folder = arguments.next().ok_or("usage: throughput MODEL_FOLDER [DEVICE]")?;
    let device = arguments.next().map_or(Ok(Device::Cpu), |name| name.parse())?;
    let start = Instant::now();
    let model = Model::load(Path::new(&folder), device)?;
    println!("{:<44}{:>7.2} s", "load", start.elapsed().as_secs_f64());

    let adapter = Adapter::new(&model, LoraSettings::default(), 0)?;
    let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
    let vocabulary = model.config().vocab_size as u32;
    let mut text = |length| Vec::from_iter((0..length).map(|_| random.random_range(0..vocabulary)));
    let generate = |adapter, jobs: &[Job]| drop(Sampler::new(&model).generate(adapter, jobs));
    let differentiate = |pairs: &[(Vec<u32>, Vec<u32>)]| {
        let sequences: Vec<_> = (pairs.iter())
            .map(|(prompt, completion)| Sequence { prompt, completion, temperature: 1.0 })
            .collect();
        model.gradient(&adapter, &sequences, BATCH_TOKENS, |_, _| 1e-3).expect("the tokens fit");
    };

    let unrelated = jobs((0..8).map(|_| text(128)), 1);
    measure("prefill, 8 × 128", 8 * 128, || generate(None, &unrelated));
    for batch in [1, 8, 32] {
        let short = jobs((0..batch).map(|_| text(1)), 64);
        measure(&format!("decode, batch {batch} × 64"), batch * 64, || generate(None, &short));
    }
    let unrelated: Vec<_> = (0..8).map(|_| (text(96), text(32))).collect();
    measure("gradient, 8 × (96 + 32)", 8 * 128, || differentiate(&unrelated));

    // One role of a GRPO step: 12 notes under one system prompt, with 4 replies to each.
    let system = text(60);
    let notes: Vec<_> = (0..12).map(|_| [system.clone(), text(35)].concat()).collect();
    let prompts = notes.iter().flat_map(|prompt| vec![prompt.clone(); 4]);
    let rollouts = jobs(prompts.clone(), 25);
    measure("rollouts, 12 × 4 × 25, with an adapter", 48 * 25, || {
        generate(Some(&adapter), &rollouts);
    });
    let replies: Vec<_> = prompts.map(|prompt| (prompt, text(25))).collect();
    measure("their gradient, by tokens of reply", 48 * 25, || differentiate(&replies));
    Ok(())
}

fn jobs(prompts: impl Iterator<Item = Vec<u32>>, max_tokens: usize) -> Vec<Job> {
    // So hot that replies to one prompt part at once, which is the slowest case.
    let job = |(seed, prompt)| Job { prompt, max_tokens, temperature: 5.0, seed, stop: Vec::new() };
    (0..).zip(prompts).map(job).collect()
}

/// Prints the best of three runs.
fn measure(name: &str, tokens: usize, work: impl Fn()) {
    let run = |_| {
        let start = Instant::now();
        work();
        start.elapsed().as_secs_f64()
    };
    let seconds = (0..3).map(run).fold(f64::INFINITY, f64::min);
    println!("{name:<44}{seconds:>7.2} s{:>8.0} tokens/s", tokens as f64 / seconds);
}
