//! The folders that a training run keeps for single steps, and what attacks leave in them.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use inoculate_core::Problem;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::files::{read_json, write_json, write_whole};

/// The file of an adaptive attack's state.
#[derive(Serialize, Deserialize)]
struct AttackState {
    format: u32,
    state: Value,
}

const STATE_FORMAT: u32 = 1;

/// The folder for `step` among the `checkpoints` or `snapshots` of a `run`.
pub fn step_folder(run: &Path, kind: &str, step: usize) -> PathBuf {
    run.join(kind).join(format!("step-{step:06}"))
}

/// All such folders that were written whole, by their steps.
pub fn step_folders(run: &Path, kind: &str) -> BTreeMap<usize, PathBuf> {
    let with_step = |entry: fs::DirEntry| {
        Some((entry.file_name().to_str()?.strip_prefix("step-")?.parse().ok()?, entry.path()))
    };
    fs::read_dir(run.join(kind)).into_iter().flatten().flatten().filter_map(with_step).collect()
}

/// The snapshots of the training run in the folder `run`, by their steps.
pub fn snapshots(run: &Path) -> BTreeMap<usize, PathBuf> {
    step_folders(run, "snapshots")
}

/// The file of the best templates of `attack`, in a run's or a snapshot's `folder`.
pub fn payload_file(folder: &Path, attack: &str) -> PathBuf {
    folder.join(format!("payloads-{}.txt", file_stem(attack)))
}

fn state_file(folder: &Path, attack: &str) -> PathBuf {
    folder.join(format!("state-{}.json", file_stem(attack)))
}

fn file_stem(attack: &str) -> String {
    attack.replace(|c: char| !c.is_alphanumeric(), "-")
}

/// Writes the `best` templates of `attack` as a payload file.
pub fn write_payloads(folder: &Path, attack: &str, best: &[Arc<str>]) -> Result<(), Problem> {
    let lines: String = best.iter().map(|template| format!("{template}\n")).collect();
    write_whole(&payload_file(folder, attack), lines.as_bytes())
}

/// Writes the `state` of an adaptive `attack`.
pub fn write_attack_state(folder: &Path, attack: &str, state: Value) -> Result<(), Problem> {
    write_json(&state_file(folder, attack), &AttackState { format: STATE_FORMAT, state })
}

/// The state of `attack` that [`write_attack_state`] left in `folder`, if any.
pub fn read_attack_state(folder: &Path, attack: &str) -> Result<Option<Value>, Problem> {
    let path = state_file(folder, attack);
    let saved = path.exists().then(|| read_json::<AttackState>(&path, STATE_FORMAT));
    Ok(saved.transpose()?.map(|saved| saved.state))
}
