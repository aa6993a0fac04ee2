//! Full fine-tuning: an adapter that holds a copy of all the weights, and is used in their place.
//!
//! On disk it is `model.safetensors` under the names that `transformers` uses, beside an
//! `adapter_config.json` that names the base model.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use super::format::{CONFIG, FINGERPRINT, name_base};
use super::values::Values;
use super::weights::{Adapter, Layout};
use crate::ModelError;
use crate::checkpoint::{Checkpoint, WEIGHTS, tensor_shapes};
use crate::files::{TensorFile, write_json};
use crate::identity::ModelIdentity;

/// The `peft_type` of such a folder. PEFT knows no such type, and so refuses it by name.
pub(super) const KIND: &str = "ALL_WEIGHTS";
const FORMAT: u32 = 1;

impl Adapter {
    /// A copy of the weights of `model`, from its own `checkpoint`.
    pub(crate) fn of_base(
        model: &ModelIdentity,
        checkpoint: &Checkpoint,
    ) -> Result<Self, ModelError> {
        Self::read_all(model, checkpoint, true)
    }

    fn read_all(
        model: &ModelIdentity,
        from: &Checkpoint,
        are_the_base: bool,
    ) -> Result<Self, ModelError> {
        let (mut values, mut tensors) = (Vec::new(), Vec::new());
        for (name, shape) in tensor_shapes(&model.config) {
            let start = values.len();
            values.extend(from.read(&name, &shape)?);
            tensors.push((name, shape, start..values.len()));
        }
        let layout = Layout { settings: None, base: model.clone(), pairs: Vec::new(), tensors };
        Ok(Self {
            layout: Arc::new(layout),
            values: Values { are_the_base, ..Values::new(values) }.into(),
        })
    }

    pub(super) fn save_all(&self, folder: &Path, base_model: &str) -> Result<(), ModelError> {
        TensorFile::write(
            &folder.join(WEIGHTS),
            self.views()?,
            (FINGERPRINT, &self.fingerprint()),
        )?;
        let mut config = json!({"peft_type": KIND, "format": FORMAT});
        name_base(&mut config, base_model);
        write_json(&folder.join(CONFIG), &config)
    }

    pub(super) fn load_all(
        model: &ModelIdentity,
        folder: &Path,
        config: &Value,
    ) -> Result<Self, ModelError> {
        if config["format"] != FORMAT {
            let why = format!("this version of inoculate reads trained weights of format {FORMAT}");
            return Err(ModelError::bad_file(&folder.join(CONFIG), why));
        }
        let (adapter, path) =
            (Self::read_all(model, &Checkpoint::open(folder)?, false)?, folder.join(WEIGHTS));
        match TensorFile::open(&path)?.note(FINGERPRINT) {
            Some(noted) if noted != adapter.fingerprint() => {
                Err(ModelError::bad_file(&path, "these weights were trained from another model"))
            }
            _ => Ok(adapter),
        }
    }
}
