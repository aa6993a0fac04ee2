//! This engine's side of the benchmarks: `ours TASK [MODEL_FOLDER]` prints its figures.

mod gpu;
mod model;
mod relay;
mod timing;

use std::{error::Error, path::Path};

use inoculate_model::{Device, Model};
use serde_json::json;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let device = std::env::var("INOCULATE_DEVICE").map_or(Ok(Device::Cpu), |name| name.parse())?;
    let load = |folder| Model::load(Path::new(folder), device);
    let figures = match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        // `cargo bench` adds an argument of its own.
        ["gpu-table", ..] => return gpu::print_table(device),
        ["prefill", folder] => model::prefill(&load(folder)?),
        ["decode", folder] => model::decode(&load(folder)?),
        ["group", folder, tokens] => model::group(&load(folder)?, tokens.parse()?)?,
        ["write-large", folder] => model::write_large(Path::new(folder), 28).map(|()| json!({}))?,
        ["stream", folder] => relay::stream(folder, device, &[])?,
        ["step", folder] => relay::step(folder, device, &[])?,
        ["full-step", folder] => relay::step(folder, device, &relay::EVERY_GROUP)?,
        ["tool-step", folder] => relay::tool_step(folder, device)?,
        _ => json!("run benches/compare or benches/gpu"),
    };
    println!("{figures}");
    Ok(())
}
