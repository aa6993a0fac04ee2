//! Typed edits of a scenario's `Remote` models.

use inoculate_config::{Node, Setting};
use inoculate_core::{
    Problem,
    wire::{PROVIDERS, Provider},
};
use inoculate_engine::scenario::Draft;

use crate::settings::Remote;

/// The settings of a new endpoint. What is `None` or empty keeps its default.
#[derive(Default)]
pub struct RemoteSettings<'a> {
    /// Its address.
    pub base_url: &'a str,
    /// The model's name there.
    pub model: Option<&'a str>,
    /// The temperature, where 0 is greedy.
    pub temperature: Option<f64>,
    /// The most tokens in a reply.
    pub max_tokens: Option<u64>,
    /// The environment variable that holds the key.
    pub key_env: Option<&'a str>,
    /// The variables with a provider's address, for which it is a program's own provider.
    pub forwards: &'a [&'a str],
}

impl From<RemoteSettings<'_>> for Setting {
    fn from(settings: RemoteSettings) -> Self {
        let forwards =
            (!settings.forwards.is_empty()).then(|| Self::list(settings.forwards.iter().copied()));
        Self::named("Remote")
            .with("base_url", settings.base_url)
            .with_some("model", settings.model)
            .with_some("temperature", settings.temperature)
            .with_some("max_tokens", settings.max_tokens)
            .with_some("key_env", settings.key_env)
            .with_some("forwards", forwards)
    }
}

/// Whether the model `name` is on an endpoint.
pub fn is_remote(draft: &Draft, name: &str) -> bool {
    draft.model(name).is_some_and(Node::is::<Remote>)
}

/// Whether the model `name` stands for a program's own provider, or did before an edit.
pub fn forwards(draft: &Draft, name: &str) -> bool {
    draft.model(name).is_some_and(|model| model.get("forwards").is_some())
}

/// The provider of a program's for which the model `name` stands.
fn forwarded_provider(draft: &Draft, name: &str) -> Option<&'static Provider> {
    Provider::at(draft.model(name)?.get("forwards")?.items().first()?.text()?)
}

/// Asks the endpoint `name` for `model`, whatever a program's requests name.
pub fn use_model(draft: &mut Draft, name: &str, model: &str) -> Result<(), Problem> {
    draft.root.put("--model", &["models", name, "model"], model)?;
    let Some(provider) = forwarded_provider(draft, name) else { return Ok(()) };
    draft.root.put("--model", &["models", name, "forwards"], Setting::list([""; 0]))?;
    // Or OpenAI's key would go to this address.
    let has_key = draft.model(name).is_some_and(|model| model.get("key_env").is_some());
    if !provider.is_openai() && !has_key {
        draft.root.put("--model", &["models", name, "key_env"], provider.keys[0])?;
    }
    Ok(())
}

/// Moves the model `name` to the endpoint at `url`. If it was on none, it has only the `kept` settings.
pub fn use_endpoint(
    draft: &mut Draft,
    name: &str,
    url: &str,
    kept: Vec<(&str, Node)>,
) -> Result<(), Problem> {
    if !is_remote(draft, name) {
        let model = kept
            .into_iter()
            .fold(Setting::named("Remote"), |model, (key, value)| model.with(key, value));
        draft.set_model("--base-url", name, model)?;
    }
    draft.root.put("--base-url", &["models", name, "base_url"], url)?;
    // The key of a program's own provider must not go to another address.
    if forwards(draft, name)
        && let Some(model) = draft.model_mut(name)
    {
        model.remove("key_env");
    }
    if forwarded_provider(draft, name).is_some() {
        let openai = Setting::list(PROVIDERS[0].addresses.iter().copied());
        draft.root.put("--base-url", &["models", name, "forwards"], openai)?;
    }
    Ok(())
}
