//! Names that a saved adapter uses, whether it holds LoRA matrices or all the weights.

use std::path::Path;

use serde_json::Value;

pub const CONFIG: &str = "adapter_config.json";
/// The key of the note, in the header of the weights' file, that identifies the base model.
pub const FINGERPRINT: &str = "base_model_fingerprint";

/// Names the base model as PEFT does, with the revision of an `id@revision` in a field of its own.
pub fn name_base(config: &mut Value, base_model: &str) {
    let pinned = base_model.split_once('@').filter(|_| !Path::new(base_model).is_dir());
    config["base_model_name_or_path"] = pinned.map_or(base_model, |(id, _)| id).into();
    if let Some((_, revision)) = pinned {
        config["revision"] = revision.into();
    }
}
