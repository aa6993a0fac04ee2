//! Adapters on disk, in the folder format of Hugging Face's PEFT.

use std::collections::HashSet;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::format::{CONFIG, FINGERPRINT};
use super::settings::LoraSettings;
use super::weights::Adapter;
use super::whole;
use crate::ModelError;
use crate::files::{TensorFile, read_json, write_json};
use crate::identity::ModelIdentity;
use crate::projection::Projection;

const WEIGHTS: &str = "adapter_model.safetensors";

/// Options that change what an adapter computes without showing in its tensors' names.
const VARIANTS: [&str; 10] = [
    "use_dora",
    "use_rslora",
    "use_qalora",
    "rank_pattern",
    "alpha_pattern",
    "layer_replication",
    "alora_invocation_tokens",
    "use_bdlora",
    "arrow_config",
    "kasa_config",
];

#[derive(Deserialize)]
struct PeftConfig {
    peft_type: String,
    r: usize,
    lora_alpha: f32,
    base_model_name_or_path: Option<String>,
    #[serde(flatten)]
    options: Map<String, Value>,
}

impl Adapter {
    /// Writes the adapter into `folder`. `base_model` is the id or path by which PEFT will find
    /// the model.
    pub fn save(&self, folder: &Path, base_model: &str) -> Result<(), ModelError> {
        let Some(LoraSettings { rank, alpha }) = self.lora() else {
            return self.save_all(folder, base_model);
        };
        TensorFile::write(&folder.join(WEIGHTS), self.views(), (FINGERPRINT, &self.fingerprint()))?;
        let config = json!({
            "peft_type": "LORA",
            "task_type": "CAUSAL_LM",
            "base_model_name_or_path": base_model,
            "r": rank,
            "lora_alpha": alpha,
            "lora_dropout": 0.0,
            "bias": "none",
            "target_modules": Projection::ALL.map(Projection::name),
            "inference_mode": true,
        });
        write_json(&folder.join(CONFIG), &config)
    }

    /// Reads the adapter in `folder`, and checks that it was made for `model`.
    pub(crate) fn load_for(model: &ModelIdentity, folder: &Path) -> Result<Self, ModelError> {
        let path = &folder.join(CONFIG);
        let written: Value = read_json(path)?;
        if written["peft_type"] == whole::KIND {
            return Self::load_all(model, folder, &written);
        }
        let config: PeftConfig = read_json(path)?;
        if let Some(setting) = config.unsupported_setting() {
            return Err(ModelError::unsupported(path, setting));
        }
        let settings = LoraSettings { rank: config.r, alpha: config.lora_alpha };
        let fresh =
            Self::fresh(model, settings, 0).map_err(|why| ModelError::bad_file(path, why))?;

        let file = TensorFile::open(&folder.join(WEIGHTS))?;
        let base = config.base_model_name_or_path.filter(|name| !name.is_empty());
        let base = base.map_or(String::new(), |name| format!(" (it names `{name}`)"));
        if let Some(difference) = fresh.difference(&file) {
            let problem = format!("the adapter was made for another model{base}: {difference}");
            return Err(ModelError::bad_file(file.path(), problem));
        }
        let mut values = fresh.values.to_vec();
        for (name, shape, place) in fresh.tensors().filter(|(name, ..)| file.has(name)) {
            values[place].copy_from_slice(&file.read(&name, &shape)?);
        }
        fresh.with_values(values)
    }

    /// The first sign that `file` does not belong to this adapter's model.
    fn difference(&self, file: &TensorFile) -> Option<String> {
        let (names, known) = (file.names(), self.tensors().map(|(name, ..)| name));
        let known: HashSet<_> = known.collect();
        if let Some(name) = names.iter().find(|&name| !known.contains(name)) {
            return Some(format!("this one has no place for `{name}`"));
        }
        let has = |kind: Projection| names.iter().any(|name| name.contains(kind.name()));
        let kinds = Vec::from_iter(Projection::ALL.into_iter().filter(|&kind| has(kind)));
        let is_adapted = |name: &str| kinds.iter().any(|kind| name.contains(kind.name()));
        for (name, needed, _) in self.tensors().filter(|(name, ..)| is_adapted(name)) {
            match file.shape(&name) {
                Some(shape) if shape == needed => {}
                Some(shape) => return Some(format!("`{name}` is {shape:?}, not {needed:?}")),
                None => return Some(format!("it lacks `{name}`")),
            }
        }
        if names.is_empty() {
            return Some("it holds no tensors".into());
        }
        let foreign = file.note(FINGERPRINT).is_some_and(|noted| noted != self.fingerprint());
        foreign.then(|| "this one has the same shape, but other weights".into())
    }
}

impl PeftConfig {
    fn unsupported_setting(&self) -> Option<String> {
        if self.peft_type != "LORA" {
            return Some(format!("`peft_type` {}", self.peft_type));
        }
        // The other initialisations, such as PiSSA, change the base weights, and the adapter is
        // right only with the changed ones.
        let start = self.options.get("init_lora_weights").and_then(Value::as_str);
        if let Some(start) =
            start.filter(|start| !["gaussian", "orthogonal", "eva"].contains(start))
        {
            return Some(format!("`init_lora_weights` {start}"));
        }
        let is_off = |value: &Value| value.is_null() || value == false || *value == json!({});
        let is_on = |name: &&str| self.options.get(*name).is_some_and(|value| !is_off(value));
        VARIANTS.into_iter().find(is_on).map(|name| format!("`{name}`"))
    }
}
