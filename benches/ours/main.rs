//! This engine's side of the benchmarks: `ours TASK [MODEL_FOLDER]` prints its figures.

mod gpu;
mod model;
mod relay;
mod timing;

use std::{path::Path, process::ExitCode};

use inoculate_model::{
    Device, Model,
    testing::{Shape, random_checkpoint},
};
use serde_json::json;

use crate::timing::Outcome;

/// As in the `inoculate` program.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // `cargo bench` adds an argument of its own.
    let arguments = Vec::from_iter(std::env::args().skip(1).filter(|word| word != "--bench"));
    match run(&Vec::from_iter(arguments.iter().map(String::as_str))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &[&str]) -> Outcome<()> {
    let device = std::env::var("INOCULATE_DEVICE").map_or(Ok(Device::Auto), |name| name.parse())?;
    let load = |folder| Model::load(Path::new(folder), device);
    let figures = match *arguments {
        ["gpu-check", name] => return gpu::checks::check(name, device),
        ["gpu-time", folder, ref names @ ..] => {
            let model = load(folder)?;
            return names.iter().try_for_each(|name| gpu::times::time(name, &model));
        }
        ["write-large", folder] => gpu::write_large(Path::new(folder), 28).map(|()| json!({}))?,
        ["write-tiny", folder, seed, ref words @ ..] => {
            let vocabulary = inoculate_chat::testing::write_word_tokenizer(folder, words)?;
            random_checkpoint(Path::new(folder), &Shape::tiny(vocabulary), seed.parse()?)?;
            json!({})
        }
        ["device"] => json!(device.resolve().to_string()),
        ["prefill", folder] => model::prefill(&load(folder)?)?,
        ["decode", folder] => model::decode(&load(folder)?)?,
        ["group", folder, tokens] => model::group(&load(folder)?, tokens.parse()?)?,
        ["stream", folder] => relay::stream(folder, device, &[])?,
        ["step", folder] => relay::step(folder, device, &[])?,
        ["tool-step", folder] => relay::tool_step(folder, device)?,
        _ => json!("run benches/compare or benches/gpu"),
    };
    println!("{figures}");
    Ok(())
}
