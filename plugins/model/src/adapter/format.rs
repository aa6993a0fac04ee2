//! Names that a saved adapter uses, whether it holds LoRA matrices or all the weights.

pub const CONFIG: &str = "adapter_config.json";
/// The key of the note, in the header of the weights' file, that identifies the base model.
pub const FINGERPRINT: &str = "base_model_fingerprint";
