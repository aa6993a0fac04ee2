//! Adapters on disk, in the folder format of Hugging Face's PEFT.

use std::collections::HashSet;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::format::{CONFIG, FINGERPRINT, name_base};
use super::settings::LoraSettings;
use super::weights::{Adapter, Pair};
use super::whole;
use crate::ModelError;
use crate::checkpoint::TEXT_PART;
use crate::config::Projection;
use crate::files::{TensorFile, read_json, write_json};
use crate::identity::ModelIdentity;

const WEIGHTS: &str = "adapter_model.safetensors";

/// Options that make an adapter more than plain LoRA on the blocks' linear layers.
const VARIANTS: [&str; 14] = [
    "modules_to_save",
    "trainable_token_indices",
    "target_parameters",
    "lora_bias",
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
        let Some(settings) = self.lora() else {
            return self.save_all(folder, base_model);
        };
        TensorFile::write(
            &folder.join(WEIGHTS),
            self.views()?,
            (FINGERPRINT, &self.fingerprint()),
        )?;
        let targets = self.layout.base.config.layout.projections().map(Projection::name);
        let targets = Vec::from_iter(targets);
        // The encoder of images has layers with the same names.
        let targets = if self.layout.base.config.is_text_part {
            json!(format!(r"{TEXT_PART}.*\.({})", targets.join("|")))
        } else {
            json!(targets)
        };
        let mut config = settings.peft_config(targets);
        name_base(&mut config, base_model);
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
        let some_layers = config.is_for_some_layers();
        let base = config.base_model_name_or_path.filter(|name| !name.is_empty());
        let base = base.map_or(String::new(), |name| format!(" (it names `{name}`)"));
        if let Some(difference) = fresh.difference(&file, some_layers) {
            let problem = format!("the adapter was made for another model{base}: {difference}");
            return Err(ModelError::bad_file(file.path(), problem));
        }
        let mut values = fresh.values()?.to_vec();
        for (name, shape, place) in fresh.tensors().filter(|(name, ..)| file.has(name)) {
            values[place].copy_from_slice(&file.read(&name, &shape)?);
        }
        fresh.with_values(values)
    }

    /// The first sign that `file` does not belong to this adapter's model. Unless it is for
    /// `some_layers`, a kind of projection that it has must be there for every layer.
    fn difference(&self, file: &TensorFile, some_layers: bool) -> Option<String> {
        let (names, known) = (file.names(), self.tensors().map(|(name, ..)| name));
        let known: HashSet<_> = known.collect();
        if let Some(name) = names.iter().find(|&name| !known.contains(name)) {
            return Some(format!("this one has no place for `{name}`"));
        }
        let (config, rank) = (&self.layout.base.config, self.lora().unwrap_or_default().rank);
        let has =
            |pair: &&Pair| pair.matrices(config, rank).iter().any(|(name, ..)| file.has(name));
        let kinds =
            Vec::from_iter(self.layout.pairs.iter().filter(has).map(|pair| pair.projection));
        let is_adapted =
            |pair: &&Pair| if some_layers { has(pair) } else { kinds.contains(&pair.projection) };
        let adapted = self.layout.pairs.iter().filter(is_adapted);
        for (name, needed, _) in adapted.flat_map(|pair| pair.matrices(config, rank)) {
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
        if let Some(bias) = self.options.get("bias").filter(|bias| *bias != "none") {
            return Some(format!("`bias` {bias}"));
        }
        VARIANTS.into_iter().find(|name| self.is_on(name)).map(|name| format!("`{name}`"))
    }

    fn is_on(&self, option: &str) -> bool {
        let off = [Value::Null, json!(false), json!({}), json!([])];
        self.options.get(option).is_some_and(|value| !off.contains(value))
    }

    /// Targets may also pick layers by a pattern, or by their numbers.
    fn is_for_some_layers(&self) -> bool {
        let targets = self.options.get("target_modules").unwrap_or(&Value::Null);
        ["layers_to_transform", "exclude_modules"].iter().any(|option| self.is_on(option))
            || targets.as_str().is_some_and(|pattern| pattern != "all-linear")
            || targets.to_string().contains(|c: char| c.is_ascii_digit())
    }
}
