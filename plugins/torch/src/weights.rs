//! Trained weights that the workers hold, and their files, which are those of the native engine.

use std::{fs, path::Path, sync::Arc};

use inoculate_core::Problem;
use inoculate_model::{Step, name_base};
use serde_json::{Value, json};

use crate::model::{TorchModel, path_text};

pub const CONFIG: &str = "adapter_config.json";
pub const ALL_WEIGHTS: &str = "ALL_WEIGHTS";

/// A LoRA adapter, or a copy of all weights. Clones name the same values, which a step changes in place.
#[derive(Clone)]
pub struct TorchWeights {
    held: Arc<Held>,
    /// The steps that they had taken when this clone was made.
    steps: u64,
}

struct Held {
    model: TorchModel,
    number: u64,
    /// Their `adapter_config.json`.
    config: Value,
}

pub fn file_name(config: &Value) -> &'static str {
    if config["peft_type"] == ALL_WEIGHTS {
        "model.safetensors"
    } else {
        "adapter_model.safetensors"
    }
}

impl TorchWeights {
    /// Reads the tensors in `path` whose names begin with `prefix`.
    pub(crate) fn load(
        model: &TorchModel,
        config: Value,
        path: Option<&Path>,
        prefix: &str,
    ) -> Result<Self, Problem> {
        let number = model.workers.new_number();
        model.workers.ask_to_load::<()>(&json!({
            "op": "load", "model": model.name, "weights": number, "adapter": config,
            "path": path.map(path_text).transpose()?, "prefix": prefix,
        }))?;
        Ok(Self { held: Arc::new(Held { model: model.clone(), number, config }), steps: 0 })
    }

    pub(crate) fn number(&self) -> u64 {
        self.held.number
    }

    /// Sends `request` about these weights.
    fn order(&self, mut request: Value) -> Result<(), Problem> {
        request["weights"] = self.number().into();
        self.held.model.workers.ask(&request)
    }

    /// The model that they belong to.
    pub fn model(&self) -> &TorchModel {
        &self.held.model
    }

    /// Whether they are a LoRA adapter.
    pub fn is_lora(&self) -> bool {
        self.held.config["peft_type"] != ALL_WEIGHTS
    }

    /// Whether whatever was computed with one holds for the other.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.held, &other.held) && self.steps == other.steps
    }

    /// The steps that AdamW has taken on them.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// The same values, which steps on these leave as they are.
    pub fn copy(&self) -> Result<Self, Problem> {
        let Held { model, config, .. } = &*self.held;
        let number = model.workers.new_number();
        self.order(json!({"op": "copy", "to": number}))?;
        let held = Held { model: model.clone(), number, config: config.clone() };
        Ok(Self { held: Arc::new(held), steps: 0 })
    }

    /// Takes a step of AdamW along the last gradient, which had this `norm`.
    pub fn step(&mut self, step: Step, norm: f64) -> Result<(), Problem> {
        self.steps += 1;
        self.order(json!({
            "op": "step", "factor": step.clip_factor(norm), "rate": step.rate,
            "weight_decay": step.weight_decay,
        }))
    }

    /// Writes them into `folder` as an adapter of the model with the id or path `base`.
    pub fn export(&self, folder: &Path, base: &str) -> Result<(), Problem> {
        let mut config = self.held.config.clone();
        self.order(json!({"op": "export", "path": path_text(&folder.join(file_name(&config)))?}))?;
        name_base(&mut config, base);
        let path = folder.join(CONFIG);
        fs::write(&path, format!("{config:#}\n")).map_err(Problem::writing(&path))
    }

    /// Writes them, their `reference` and AdamW's moments to the file `path`, with one `note`.
    pub fn save(&self, reference: &Self, path: &Path, note: (&str, &str)) -> Result<(), Problem> {
        self.order(json!({
            "op": "save", "reference": reference.number(), "path": path_text(path)?,
            "note": {note.0: note.1},
        }))
    }

    /// The weights of this shape, after so many `steps`, and their reference, that were saved in `path`.
    pub fn restore(&self, path: &Path, steps: u64) -> Result<[Self; 2], Problem> {
        let load = |prefix| Self::load(self.model(), self.held.config.clone(), Some(path), prefix);
        let weights = Self { steps, ..load("weights.")? };
        if steps > 0 {
            weights.order(
                json!({"op": "restore_moments", "path": path_text(path)?, "steps": steps}),
            )?;
        }
        Ok([weights, load("reference.")?])
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // If this fails, so does the next request.
        _ = self.model.workers.ask::<()>(&json!({"op": "drop", "weights": self.number}));
    }
}
