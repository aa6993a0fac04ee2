//! Typed edits of a scenario's `Local` models.

use std::path::Path;

use inoculate_config::{Node, Setting};
use inoculate_core::Problem;
use inoculate_engine::scenario::Draft;

use crate::provider::Local;

/// The settings of a new local model. What is `None` keeps its default.
#[derive(Default)]
pub struct LocalSettings<'a> {
    /// A Hugging Face id, or a folder.
    pub model: Option<&'a str>,
    /// The temperature, where 0 is greedy.
    pub temperature: Option<f64>,
    /// The most tokens in a reply.
    pub max_tokens: Option<u64>,
    /// The folder of a LoRA adapter.
    pub adapter: Option<&'a Path>,
}

impl From<LocalSettings<'_>> for Setting {
    fn from(settings: LocalSettings) -> Self {
        Self::named("Local")
            .with_some("model", settings.model)
            .with_some("temperature", settings.temperature)
            .with_some("max_tokens", settings.max_tokens)
            .with_some("adapter", settings.adapter)
    }
}

/// Whether the model `name` is a local one.
pub fn is_local(draft: &Draft, name: &str) -> bool {
    draft.model(name).is_some_and(Node::is::<Local>)
}

/// Makes the model `name` the local `model`. If it was local already, it keeps its other settings.
pub fn use_model(draft: &mut Draft, name: &str, model: &str) -> Result<(), Problem> {
    if !is_local(draft, name) {
        draft.set_model("--model", name, LocalSettings::default())?;
    }
    draft.root.put("--model", &["models", name, "model"], model)
}

/// Gives the local model `name` the `adapter` in this folder.
pub fn set_adapter(draft: &mut Draft, name: &str, adapter: &Path) -> Result<(), Problem> {
    draft.root.put("--adapter", &["models", name, "adapter"], adapter)
}

/// A copy of the model `name` without its adapter, if it has one.
pub fn without_adapter(draft: &Draft, name: &str) -> Option<Node> {
    let mut model = draft.model(name)?.clone();
    model.remove("adapter").map(|_| model)
}

/// The settings of a local `model` that an endpoint has too, or must refuse, by their names.
pub fn portable_settings(model: &Node) -> Vec<(&'static str, Node)> {
    let keys = ["model", "max_tokens", "temperature", "adapter", "template_variables"];
    let setting =
        |key| if model.is::<Local>() { model.setting::<Local>(key) } else { model.get(key) };
    keys.into_iter().filter_map(|key| Some((key, setting(key)?.clone()))).collect()
}
