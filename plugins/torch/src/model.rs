//! A model that the workers load.

use std::{
    path::{self, Path, PathBuf},
    sync::Arc,
};

use inoculate_core::Problem;
use inoculate_model::Limits;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::workers::Workers;

/// How `bitsandbytes` stores the frozen weights.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Quantization {
    /// In four bits, as in QLoRA.
    Nf4,
    /// In eight.
    Int8,
}

/// A model in a Hugging Face folder. The workers load it when it is first used.
#[derive(Clone)]
pub struct TorchModel {
    pub(crate) workers: Workers,
    /// The protocol's `model`.
    pub(crate) name: Arc<Value>,
    pub(crate) folder: PathBuf,
    limits: Limits,
}

/// A path as the protocol has it.
pub(crate) fn path_text(path: &Path) -> Result<String, Problem> {
    let whole = path::absolute(path).map_err(Problem::reading(path))?;
    let unfit = || Problem::bad_input(format!("the path {} is not Unicode", path.display()));
    whole.to_str().map(str::to_owned).ok_or_else(unfit)
}

impl TorchModel {
    /// Reads its configuration.
    pub fn open(
        workers: &Workers,
        folder: &Path,
        quantize: Option<Quantization>,
    ) -> Result<Self, Problem> {
        let name = json!({"folder": path_text(folder)?, "quantize": quantize});
        let limits = workers.ask_to_load(&json!({"op": "limits", "model": name}))?;
        Ok(Self { workers: workers.clone(), name: name.into(), folder: folder.into(), limits })
    }

    /// The bounds on its input.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// How large a typical weight is, unless the weights are stored quantized.
    pub fn weight_scale(&self) -> Result<Option<f64>, Problem> {
        self.workers.ask_to_load(&json!({"op": "weight_scale", "model": self.name}))
    }
}
