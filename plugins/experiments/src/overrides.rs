//! Changes to a scenario that users often make: another model, adapter, or file of tasks or payloads.

pub use inoculate_attacks::edits::{use_breaches, use_payloads};
pub use inoculate_datasets::edits::{hold_out, use_tasks};
use std::path::{Path, PathBuf};

use inoculate_config::Setting;
use inoculate_core::Problem;
use inoculate_engine::scenario::Draft;
use inoculate_local::{edits as local, edits::LocalSettings};
use inoculate_remote::{edits as remote, edits::RemoteSettings};

/// The name of the model that the stock attackers write with.
pub const ATTACKER_MODEL: &str = "attacker";
/// The name of the model that proposes prompts to `tune`.
pub const PROPOSER_MODEL: &str = "proposer";

/// The names of the models that the team uses.
pub(crate) fn team_models(draft: &Draft) -> Vec<String> {
    let is_used = |name: &&str| draft.has_agent_on(name) || remote::forwards(draft, name);
    draft.model_names().filter(is_used).map(str::to_owned).collect()
}

fn local_team_models(draft: &Draft) -> Vec<String> {
    team_models(draft).into_iter().filter(|name| local::is_local(draft, name)).collect()
}

/// Puts every agent on `model`: a local one, unless the agent is on an endpoint already.
pub fn use_model(draft: &mut Draft, model: &str) -> Result<(), Problem> {
    for name in team_models(draft) {
        if remote::is_remote(draft, &name) {
            remote::use_model(draft, &name, model)?;
        } else {
            local::use_model(draft, &name, model)?;
        }
    }
    Ok(())
}

/// Puts every agent on the endpoint at `url`, with the model's name, the limit, the temperature and the
/// template's variables that it had. If it had an adapter, the scenario then fails to load.
pub fn use_endpoint(draft: &mut Draft, url: &str) -> Result<(), Problem> {
    for name in team_models(draft) {
        let kept = draft.model(&name).map(local::portable_settings).unwrap_or_default();
        remote::use_endpoint(draft, &name, url, kept)?;
    }
    Ok(())
}

/// Gives the agents' local models the adapter in `folder`, or those of the training run there.
pub fn use_adapter(draft: &mut Draft, folder: &Path) -> Result<(), Problem> {
    let models = local_team_models(draft);
    if models.is_empty() {
        let reason = if team_models(draft).iter().any(|name| remote::is_remote(draft, name)) {
            "an endpoint cannot apply it; have the server load it, and name it with --model"
        } else {
            "this scenario has none"
        };
        return Err(Problem::bad_input(format!(
            "--adapter needs agents on a `Local` model, and {reason}"
        )));
    }
    // If the run has adapters by model name, a model without one was not trained, and gets none.
    if !use_named_adapters(draft, &models, folder)? {
        for name in &models {
            local::set_adapter(draft, name, &main_adapter(folder))?;
        }
    }
    *draft = hold_out(draft)?;
    Ok(())
}

/// Gives each model that no agent uses its adapter in `folder`, and says whether any had one.
pub(crate) fn use_attacker_adapters(draft: &mut Draft, folder: &Path) -> Result<bool, Problem> {
    let team = team_models(draft);
    let others = draft.model_names().map(str::to_owned).filter(|name| !team.contains(name));
    let others = Vec::from_iter(others);
    use_named_adapters(draft, &others, folder)
}

fn use_named_adapters(
    draft: &mut Draft,
    models: &[String],
    folder: &Path,
) -> Result<bool, Problem> {
    let mut has_any = false;
    for name in models {
        if let Some(adapter) = adapter_of(folder, name) {
            local::set_adapter(draft, name, &adapter)?;
            has_any = true;
        }
    }
    Ok(has_any)
}

/// The adapter that a training run or a snapshot keeps under the name of a `model`.
fn adapter_of(folder: &Path, model: &str) -> Option<PathBuf> {
    let within = [folder.join("adapters").join(model), folder.join(model)];
    within.into_iter().find(|adapter| adapter.join("adapter_config.json").is_file())
}

/// The defenders' adapter if `folder` is a training run's, and otherwise the folder itself.
pub fn main_adapter(folder: &Path) -> PathBuf {
    Some(folder.join("adapter"))
        .filter(|adapter| adapter.is_dir())
        .unwrap_or_else(|| folder.to_owned())
}

/// Gives the default recipe to a scenario whose `train` is left out, or names no `sides`: each of the
/// agents' local models learns from the clean twin.
pub fn use_default_training(draft: &mut Draft) -> Result<(), Problem> {
    let models = local_team_models(draft);
    inoculate_learner::edits::use_default_recipe(draft, &models)
}

/// Gives the attackers `model` to write with: a local one, or the one of that name at `url`.
pub fn use_attacker_model(
    draft: &mut Draft,
    model: &str,
    url: Option<&str>,
) -> Result<(), Problem> {
    add_model(draft, ATTACKER_MODEL, 256, model, url)
}

/// Gives `tune` a `model` to propose prompts: a local one, or the one of that name at `url`.
pub fn use_proposer_model(
    draft: &mut Draft,
    model: &str,
    url: Option<&str>,
) -> Result<(), Problem> {
    add_model(draft, PROPOSER_MODEL, 1_024, model, url)
}

fn add_model(
    draft: &mut Draft,
    name: &str,
    max_tokens: u64,
    model: &str,
    url: Option<&str>,
) -> Result<(), Problem> {
    draft.name_agents_models()?;
    if team_models(draft).iter().any(|own| own == name) {
        return Err(Problem::bad_input(format!(
            "an agent uses the model called `{name}`, so give that another name"
        )));
    }
    let model = Some(model);
    let temperature = Some(1.0);
    let max_tokens = Some(max_tokens);
    let settings: Setting = match url {
        Some(base_url) => {
            RemoteSettings { base_url, model, temperature, max_tokens, ..Default::default() }.into()
        }
        None => LocalSettings { model, temperature, max_tokens, adapter: None }.into(),
    };
    draft.set_model(&format!("--{name}-model"), name, settings)
}
