//! What a training run leaves beside its episodes: the curves, the checks on dev, and the pools of its attacks.

use std::{fs, path::Path};

use inoculate_core::Problem;
use inoculate_records::{
    metrics::Summary,
    record::FORMAT,
    store::{self, SUMMARY},
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A longer run is thinned out evenly.
const MAX_STEPS: usize = 2_000;
/// A pool that takes more than this is left out.
const POOL_BYTES: usize = 1 << 20;

#[derive(Serialize)]
pub struct Training {
    steps: Vec<Value>,
    /// What all steps took, also those that were thinned out.
    seconds: f64,
    /// Each check on the dev split, after its step.
    checks: Vec<(usize, Summary)>,
    #[serde(flatten)]
    ending: Ending,
    /// What each attack with a lineage has saved, by its name.
    pools: Map<String, Value>,
}

/// What only the summary of a finished run has.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Ending {
    kept_step: Option<usize>,
    regressions: Vec<Value>,
}

impl Training {
    pub fn read(folder: &Path) -> Result<Self, Problem> {
        let path = folder.join("metrics.jsonl");
        let lines = path
            .exists()
            .then(|| store::read_lines::<Value>(&path, store::METRICS_FORMAT))
            .transpose()?;
        let steps: Vec<Value> =
            lines.into_iter().flatten().map(|line| Ok(line?.0)).collect::<Result<_, Problem>>()?;
        let stride = steps.len().div_ceil(MAX_STEPS).max(1);
        let phases = steps.iter().filter_map(|step| step["seconds"].as_object()).flatten();
        let seconds = phases.filter_map(|(_, seconds)| seconds.as_f64()).sum();
        let checks = store::step_folders(folder, "dev").into_iter();
        let checks = checks.filter(|(_, check)| check.join(SUMMARY).exists());
        let checks = checks.map(|(step, check)| Ok((step, Summary::read(&check)?)));
        let summary = folder.join(SUMMARY);
        let ending = summary.exists().then(|| store::read_json(&summary, FORMAT)).transpose()?;
        Ok(Self {
            steps: steps.into_iter().step_by(stride).collect(),
            seconds,
            checks: checks.collect::<Result<_, Problem>>()?,
            ending: ending.unwrap_or_default(),
            pools: pools(folder),
        })
    }
}

/// A run that is going on may remove a checkpoint at any moment, so one that cannot be read is none.
fn pools(folder: &Path) -> Map<String, Value> {
    let checkpoints = fs::read_dir(folder.join("checkpoints")).into_iter().flatten().flatten();
    let newest =
        checkpoints.map(|entry| entry.path()).filter(|path| path.extension().is_none()).max();
    let state = newest
        .and_then(|folder| store::read_json::<Value>(&folder.join("state.json"), FORMAT).ok());
    let state = state.unwrap_or_default();
    // An attack may breed by itself, and the default recipe breeds a pool from any other.
    let saved = [&state["attacks"], &state["opponents"]["pools"]];
    let mut attacks = Map::from_iter(
        saved
            .into_iter()
            .filter_map(Value::as_object)
            .flatten()
            .map(|(name, saved)| (name.clone(), saved.clone()))
            .filter(|(_, saved)| saved["lineage"].is_array()),
    );
    attacks.retain(|_, saved| saved.to_string().len() <= POOL_BYTES);
    attacks
}
