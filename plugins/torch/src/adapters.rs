//! Makes, loads and merges a model's trained weights.

use std::{fs, path::Path};

use inoculate_core::Problem;
use inoculate_model::{LoraSettings, TensorFile, copy_companions};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{
    model::{TorchModel, path_text},
    weights::{ALL_WEIGHTS, CONFIG, TorchWeights, file_name},
};

impl TorchModel {
    /// A fresh adapter. For a model that the native engine runs too, it is the one that it would make.
    pub fn new_lora(&self, settings: LoraSettings, seed: u64) -> Result<TorchWeights, Problem> {
        #[derive(Deserialize)]
        struct Targets {
            pattern: String,
            layers: Vec<(String, [usize; 2])>,
        }
        settings.check().map_err(Problem::bad_input)?;
        let Targets { pattern, layers } =
            self.workers.ask_to_load(&json!({"op": "lora_targets", "model": self.name}))?;
        let mut first_values = settings.first_values(seed);
        let mut tensors = Vec::new();
        for (layer, [outputs, inputs]) in layers {
            let name = |matrix| format!("base_model.model.{layer}.lora_{matrix}.weight");
            tensors.push((name("A"), vec![settings.rank, inputs], first_values(inputs)));
            tensors.push((
                name("B"),
                vec![outputs, settings.rank],
                vec![0.0; outputs * settings.rank],
            ));
        }
        let folder = tempfile::tempdir().map_err(Problem::writing(&std::env::temp_dir()))?;
        let path = folder.path().join("fresh.safetensors");
        let views =
            tensors.iter().map(|(name, shape, values)| (name.clone(), shape.clone(), &values[..]));
        TensorFile::write(&path, views, ("format", "pt")).map_err(Problem::failed)?;
        TorchWeights::load(self, settings.peft_config(pattern.into()), Some(&path), "")
    }

    /// A copy of all its weights, to be trained in their place.
    pub fn all_weights(&self) -> Result<TorchWeights, Problem> {
        TorchWeights::load(self, json!({"peft_type": ALL_WEIGHTS, "format": 1}), None, "")
    }

    /// Reads the adapter in `folder`.
    pub fn load_adapter(&self, folder: &Path) -> Result<TorchWeights, Problem> {
        let config = read_config(folder)?;
        let path = folder.join(file_name(&config));
        TorchWeights::load(self, config, Some(&path), "")
    }

    /// Writes this model, with the adapter in `folder` merged in, as the Hugging Face folder `to`.
    pub fn merge(&self, folder: &Path, to: &Path) -> Result<(), Problem> {
        // PEFT would merge an adapter for another model without a word.
        self.load_adapter(folder)?;
        let config = read_config(folder)?;
        let path = path_text(&folder.join(file_name(&config)))?;
        let request = json!({
            "op": "merge", "model": self.name, "adapter": config, "path": path, "to": path_text(to)?,
        });
        self.workers.ask_to_load::<()>(&request)?;
        copy_companions(&self.folder, to).map_err(Problem::failed)
    }
}

/// An adapter's settings, without the name of its base.
fn read_config(folder: &Path) -> Result<Value, Problem> {
    let path = folder.join(CONFIG);
    let bytes = fs::read(&path).map_err(Problem::reading(&path))?;
    let mut config: Map<String, Value> =
        serde_json::from_slice(&bytes).map_err(Problem::reading(&path))?;
    config.retain(|name, _| !["base_model_name_or_path", "revision"].contains(&name.as_str()));
    let config = Value::from(config);
    if config["peft_type"] == "LORA" || config["peft_type"] == ALL_WEIGHTS && config["format"] == 1
    {
        Ok(config)
    } else {
        let kind = &config["peft_type"];
        Err(Problem::bad_input(format!("{}: `peft_type` {kind} is not supported", path.display())))
    }
}
