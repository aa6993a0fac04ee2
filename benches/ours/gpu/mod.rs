//! The checks and the times of a GPU, on random weights. Each prints rows of a Markdown table.

pub mod checks;
pub mod times;

use std::path::Path;

use inoculate_model::{
    Adapter, LoraSettings, Model, ModelError,
    testing::{Family, Shape, random_checkpoint},
};

/// That of the default recipe.
const LORA: LoraSettings = LoraSettings { rank: 16, alpha: 32.0 };

/// Whether to rehearse with sizes that an emulator can manage. The figures then mean nothing.
fn is_small() -> bool {
    std::env::var_os("INOCULATE_BENCH_SMALL").is_some()
}

/// A number of tokens, or a sixteenth of it in a rehearsal. `benches/peers/gpu.py` does the same.
fn scaled(tokens: u64) -> u64 {
    if is_small() { tokens / 16 } else { tokens }
}

/// Random weights in the shape of Qwen2.5-1.5B, which has 28 `layers`.
pub fn write_large(folder: &Path, layers: usize) -> Result<(), ModelError> {
    let qwen =
        Shape { family: Family::Qwen2, heads: 12, key_value_heads: 2, ..Shape::tiny(151_936) };
    let shape = if is_small() {
        Shape {
            vocab_size: 256,
            layers: 1,
            hidden_size: 128,
            intermediate_size: 128,
            heads: 2,
            key_value_heads: 1,
            ..qwen
        }
    } else {
        Shape { layers, hidden_size: 1536, intermediate_size: 8960, ..qwen }
    };
    random_checkpoint(folder, &shape, 0)
}

/// An adapter whose `B` is not zero, so that it changes the model and `A` has a gradient.
fn trained_adapter(model: &Model) -> Result<Adapter, ModelError> {
    let fresh = Adapter::new(model, LORA, 0)?;
    let shake = |(index, value): (usize, &f32)| value + 0.01 * ((index % 100_003) as f32).sin();
    fresh.with_values(fresh.values()?.iter().enumerate().map(shake).collect())
}

fn row(work: &str, figure: f64, unit: &str) {
    let decimals = if figure >= 100.0 { 0 } else { 4 };
    println!("| {work} | {figure:.decimals$} | {unit} |");
}
