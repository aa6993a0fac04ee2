//! Does a given amount of work, for `scripts/gpu_check.py` to count its launches and its memory.
//! It prints the bytes that `check` would estimate.
//!
//! ```sh
//! workload MODEL_FOLDER DEVICE lora|all PROMPT_TOKENS REPLY_TOKENS UPDATES
//! ```

use std::error::Error;
use std::path::Path;

use inoculate_model::{
    Adapter, Derivative, Differentiation, Formula, Job, LoraSettings, Model, Moments, Sampler,
    Sequence, Sizes, Step, Target,
};

const BATCH_TOKENS: usize = 1024;
const GROUP: u64 = 4;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [folder, device, kind, prompt_tokens, reply_tokens, updates] = &arguments[..] else {
        return Err("usage: workload MODEL_FOLDER DEVICE lora|all PROMPT REPLY UPDATES".into());
    };
    let (model, lora) = (
        Model::load(Path::new(folder), device.parse()?)?,
        (kind == "lora").then(LoraSettings::default),
    );
    let start =
        lora.map_or_else(|| Adapter::all_weights(&model), |lora| Adapter::new(&model, lora, 0))?;

    let (prompt_tokens, max_tokens): (u32, _) = (prompt_tokens.parse()?, reply_tokens.parse()?);
    let job = |seed| {
        let prompt = (0..prompt_tokens).map(|at| at % 50).chain([seed as u32]).collect();
        Job { prompt, max_tokens, temperature: 1.0, seed, stop: Vec::new() }
    };
    let jobs = Vec::from_iter((0..GROUP).map(job));
    let replies: Vec<_> =
        Sampler::new(&model).generate(Some(&start), &jobs).into_iter().collect::<Result<_, _>>()?;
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
    for _ in 0..updates.parse()? {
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
        adapter = moments.step(&model, &adapter, gradient, step).ok_or("the weights overflowed")?;
    }
    // A device may still be working, and this waits for it.
    model.logits(None, &[0])?;

    let (sizes, device) = (Sizes::of(model.config()), model.device());
    let training = sizes.training(device, lora, BATCH_TOKENS);
    println!("{}", sizes.overhead(device) + sizes.loaded() + training.held + training.update());
    Ok(())
}
