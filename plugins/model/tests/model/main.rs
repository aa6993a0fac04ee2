//! Tests of the model crate through its public API, and the helpers that they share.

#[macro_use]
mod code_paths;

mod adapters;
mod lengths;
mod loading;
mod parity;
mod sampling;
mod scoring;

use std::fs;
use std::path::{Path, PathBuf};

use inoculate_model::{Adapter, Device, LoraSettings, Model, Sequence};
use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;

use self::code_paths::CodePath;

/// Small random models that `scripts/model_parity.py fixtures` wrote with `transformers`.
const FAMILIES: [&str; 12] = [
    "llama3",
    "qwen2",
    "qwen3",
    "granite",
    "granite4",
    "smollm3",
    "mistral",
    "gemma3",
    "phi3",
    "phi4",
    "olmo2",
    "gemma3_with_images",
];

fn fixture(name: &str) -> PathBuf {
    // Read at run time, since the GPU kit takes these tests to another machine.
    let own = std::env::var("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    Path::new(&own).join("tests/fixtures").join(name)
}

fn load(name: &str) -> (Model, Adapter) {
    let model = Model::load(&fixture(name), Device::Cpu).unwrap();
    let adapter = Adapter::load(&model, &fixture(name).join("adapter")).unwrap();
    (model, adapter)
}

#[derive(Deserialize)]
struct Weighted {
    prompt: Vec<u32>,
    completion: Vec<u32>,
    temperature: f32,
    weight: f32,
}

impl Weighted {
    fn read(name: &str) -> Vec<Self> {
        serde_json::from_slice(&fs::read(fixture(name).join("sequences.json")).unwrap()).unwrap()
    }

    fn sequence(&self) -> Sequence<'_> {
        Sequence {
            prompt: &self.prompt,
            completion: &self.completion,
            temperature: self.temperature,
        }
    }
}

/// The gradient of the weighted sum of all log-probabilities.
fn gradient(model: &Model, adapter: &Adapter, all: &[Weighted], batch_tokens: usize) -> Vec<f32> {
    let sequences: Vec<_> = all.iter().map(Weighted::sequence).collect();
    model.gradient(adapter, &sequences, batch_tokens, |at, _| all[at.sequence].weight).unwrap()
}

/// The length of the difference, as a share of the length of `theirs`.
fn distance(ours: &[f32], theirs: &[f32]) -> f32 {
    let gaps = ours.iter().zip(theirs).map(|(ours, theirs)| (ours - theirs).powi(2));
    (gaps.sum::<f32>() / theirs.iter().map(|value| value * value).sum::<f32>()).sqrt()
}

/// An adapter that changes the model.
fn busy_adapter(model: &Model) -> Adapter {
    let fresh = Adapter::new(model, LoraSettings::default(), 0).unwrap();
    let shake = |(index, value): (usize, &f32)| value + 0.03 * (index as f32).sin();
    fresh.with_values(fresh.values().unwrap().iter().enumerate().map(shake).collect()).unwrap()
}

#[track_caller]
fn assert_close(ours: &[f32], theirs: &[f32], tolerance: f32) {
    assert_eq!(ours.len(), theirs.len());
    for (index, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
        assert!((ours - theirs).abs() <= tolerance, "value {index} is {ours}, not {theirs}");
    }
}

/// The files of a fixture's folder, to be damaged.
fn copy_of(name: &str) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    for entry in fs::read_dir(fixture(name)).unwrap().map(Result::unwrap) {
        if entry.path().is_file() {
            fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
        }
    }
    copy
}

/// Replaces top-level entries of a JSON file.
fn edit(path: &Path, changes: &Value) {
    let mut json: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    json.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    fs::write(path, json.to_string()).unwrap();
}
