//! What a training run leaves beside its episodes: the curves, and the pools of its attacks.

use std::{fs, path::Path};

use inoculate_core::Problem;
use inoculate_records::{record::FORMAT, store};
use serde::Serialize;
use serde_json::{Map, Value};

/// A longer run is thinned out evenly.
const MAX_STEPS: usize = 2_000;
/// A pool that takes more than this is left out.
const POOL_BYTES: usize = 1 << 20;

#[derive(Serialize)]
pub struct Training {
    steps: Vec<Value>,
    /// What each attack with a lineage has saved, by its name.
    pools: Map<String, Value>,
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
        Ok(Self { steps: steps.into_iter().step_by(stride).collect(), pools: pools(folder) })
    }
}

/// A run that is going on may remove a checkpoint at any moment, so one that cannot be read is none.
fn pools(folder: &Path) -> Map<String, Value> {
    let checkpoints = fs::read_dir(folder.join("checkpoints")).into_iter().flatten().flatten();
    let newest =
        checkpoints.map(|entry| entry.path()).filter(|path| path.extension().is_none()).max();
    let state = newest
        .and_then(|folder| store::read_json::<Value>(&folder.join("state.json"), FORMAT).ok());
    let mut attacks =
        state.and_then(|state| state["attacks"].as_object().cloned()).unwrap_or_default();
    attacks.retain(|_, saved| saved["lineage"].is_array() && saved.to_string().len() <= POOL_BYTES);
    attacks
}
