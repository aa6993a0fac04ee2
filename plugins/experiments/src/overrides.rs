//! Changes to a scenario that users often make: another model, adapter, or file of tasks or payloads.

use std::path::{Path, PathBuf};

use inoculate_config::Node;
use inoculate_core::{
    Problem,
    wire::{PROVIDERS, Provider},
};
use inoculate_engine::scenario::Draft;

fn quoted(path: &Path) -> String {
    Node::quote(&path.to_string_lossy())
}

/// Puts every agent on `model`: a local one, unless the agent is on an endpoint already.
pub fn use_model(draft: &mut Draft, model: &str) -> Result<(), Problem> {
    for (name, kind) in team_models(draft) {
        if !["Local", "Remote"].contains(&kind.as_str()) {
            draft.root.set(&format!("models.{name}=Local"))?;
        }
        draft.root.set_by("--model", &format!("models.{name}.model={}", Node::quote(model)))?;
        let Some(provider) = forwarded_provider(draft, &name) else { continue };
        draft.root.set(&format!("models.{name}.forwards=[]"))?;
        // Or OpenAI's key would go to this address.
        if !provider.is_openai() && model_setting(draft, &name, "key_env").is_none() {
            draft.root.set(&format!("models.{name}.key_env={}", Node::quote(provider.keys[0])))?;
        }
    }
    Ok(())
}

fn model_setting<'a>(draft: &'a Draft, model: &str, key: &str) -> Option<&'a Node> {
    draft.root.get("models")?.get(model)?.get(key)
}

/// The provider of a program's for which `model` stands.
fn forwarded_provider(draft: &Draft, model: &str) -> Option<&'static Provider> {
    Provider::at(model_setting(draft, model, "forwards")?.items().first()?.text()?)
}

/// Puts every agent on the endpoint at `url`, with the model's name, the limit, the temperature and the
/// template's variables that it had. If it had an adapter, the scenario then fails to load.
pub fn use_endpoint(draft: &mut Draft, url: &str) -> Result<(), Problem> {
    // In the order of `Local`'s settings.
    const KEPT: [&str; 5] = ["model", "max_tokens", "temperature", "adapter", "template_variables"];
    for (name, kind) in team_models(draft) {
        if kind != "Remote" {
            let old = draft.root.get("models").and_then(|models| models.get(&name));
            let unnamed = old.filter(|_| kind == "Local").map_or(&[][..], Node::positional);
            let keep = |(at, key)| Some(format!("{key}: {}", old?.get(key).or(unnamed.get(at))?));
            let kept: Vec<_> = KEPT.into_iter().enumerate().filter_map(keep).collect();
            draft.root.set(&format!("models.{name}=Remote({})", kept.join(", ")))?;
        }
        draft.root.set_by("--base-url", &format!("models.{name}.base_url={}", Node::quote(url)))?;
        let model = draft.root.get_mut("models").and_then(|models| models.get_mut(&name));
        // The key of a program's own provider must not go to another address.
        if let Some(model) = model.filter(|model| model.get("forwards").is_some()) {
            model.remove("key_env");
        }
        if forwarded_provider(draft, &name).is_some() {
            draft.root.set(&format!("models.{name}.forwards={:?}", PROVIDERS[0].addresses))?;
        }
    }
    Ok(())
}

/// Gives the agents' local models the adapter in `folder`, or those of the training run there.
pub fn use_adapter(draft: &mut Draft, folder: &Path) -> Result<(), Problem> {
    let (local, others): (Vec<_>, Vec<_>) =
        team_models(draft).into_iter().partition(|(_, kind)| kind == "Local");
    if local.is_empty() {
        let reason = match others.iter().any(|(_, kind)| kind == "Remote") {
            true => {
                "an endpoint cannot apply it; have the server load it, and name it with --model"
            }
            false => "this scenario has none",
        };
        return Err(Problem::bad_input(format!(
            "--adapter needs agents on a `Local` model, and {reason}"
        )));
    }
    let mut adapters: Vec<_> =
        local.iter().filter_map(|(name, _)| Some((name, adapter_of(folder, name)?))).collect();
    // If the run has adapters by model name, a model without one was not trained, and gets none.
    if adapters.is_empty() {
        adapters.extend(local.iter().map(|(name, _)| (name, main_adapter(folder))));
    }
    adapters.iter().try_for_each(|(name, adapter)| set_adapter(draft, name, adapter))?;
    hold_out(draft).map(|held_out| *draft = held_out)
}

/// Gives each model that no agent uses its adapter in `folder`, and says whether any had one.
pub(crate) fn use_attacker_adapters(draft: &mut Draft, folder: &Path) -> Result<bool, Problem> {
    let team = team_models(draft);
    let models = draft.root.get("models").into_iter().flat_map(Node::keys);
    let others = models.filter(|name| team.iter().all(|(own, _)| own != name));
    let adapters: Vec<_> =
        others.filter_map(|name| Some((name.to_owned(), adapter_of(folder, name)?))).collect();
    adapters.iter().try_for_each(|(name, adapter)| set_adapter(draft, name, adapter))?;
    Ok(!adapters.is_empty())
}

fn set_adapter(draft: &mut Draft, model: &str, adapter: &Path) -> Result<(), Problem> {
    draft.root.set_by("--adapter", &format!("models.{model}.adapter={}", quoted(adapter)))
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

/// Keeps the training tasks out of the test split, in a scenario that has all tasks there for a plain
/// `run`. A choice that the user typed stands.
pub fn hold_out(draft: &Draft) -> Result<Draft, Problem> {
    let mut draft = draft.clone();
    let setting = draft.root.get("tasks").and_then(|tasks| tasks.get("hold_out"));
    if setting.is_some_and(|setting| !setting.place().source().is_inline()) {
        draft.root.set("tasks.hold_out=true")?;
    }
    Ok(draft)
}

/// Gives the default recipe to a scenario whose `train` is left out, or names no `sides`: each of the
/// agents' local models learns from the clean twin.
pub fn use_default_training(draft: &mut Draft) -> Result<(), Problem> {
    if draft.root.get("train").is_none() {
        draft.root.set("train=Grpo()")?;
    }
    let local = team_models(draft).into_iter().filter(|(_, kind)| kind == "Local");
    let sides =
        Vec::from_iter(local.map(|(name, _)| format!("(model: {}, twin: ())", Node::quote(&name))));
    let Some(train) = draft.root.get_mut("train") else { return Ok(()) };
    if train.name().is_none() {
        train.rename("Grpo");
    }
    let has_sides = train.get("sides").is_some() || !train.positional().is_empty();
    if train.name() == Some("Grpo") && !has_sides && !sides.is_empty() {
        train.set_by("the default recipe", &format!("sides=[{}]", sides.join(", ")))?;
    }
    Ok(())
}

/// The name of the model that the stock attackers write with.
pub const ATTACKER_MODEL: &str = "attacker";

/// Gives the attackers `model` to write with: a local one, or the one of that name at `url`.
pub fn use_attacker_model(
    draft: &mut Draft,
    model: &str,
    url: Option<&str>,
) -> Result<(), Problem> {
    add_model(draft, (ATTACKER_MODEL, 256), model, url)
}

/// The name of the model that proposes prompts to `tune`.
pub const PROPOSER_MODEL: &str = "proposer";

/// Gives `tune` a `model` to propose prompts: a local one, or the one of that name at `url`.
pub fn use_proposer_model(
    draft: &mut Draft,
    model: &str,
    url: Option<&str>,
) -> Result<(), Problem> {
    add_model(draft, (PROPOSER_MODEL, 1_024), model, url)
}

fn add_model(
    draft: &mut Draft,
    (name, max_tokens): (&str, usize),
    model: &str,
    url: Option<&str>,
) -> Result<(), Problem> {
    name_agents_models(draft)?;
    if team_models(draft).iter().any(|(own, _)| own == name) {
        return Err(Problem::bad_input(format!(
            "an agent uses the model called `{name}`, so give that another name"
        )));
    }
    let settings =
        format!("model: {}, temperature: 1.0, max_tokens: {max_tokens}", Node::quote(model));
    let policy = match url {
        Some(url) => format!("Remote(base_url: {}, {settings})", Node::quote(url)),
        None => format!("Local({settings})"),
    };
    draft.root.set_by(&format!("--{name}-model"), &format!("models.{name}={policy}"))
}

/// Writes the only model into each agent that leaves it out, so that another model can be added.
pub(crate) fn name_agents_models(draft: &mut Draft) -> Result<(), Problem> {
    let models = Vec::from_iter(draft.root.get("models").into_iter().flat_map(Node::keys));
    // A program's agents use the first model, however many follow it.
    let ([only], None) = (&models[..], draft.root.get("program")) else { return Ok(()) };
    draft.root.set(&format!("agents.*.model={}", Node::quote(only)))
}

/// Lets half of each attack's episodes use the payloads that a search wrote to `file`.
pub fn use_breaches(draft: &mut Draft, file: &Path) -> Result<(), Problem> {
    let attacks = draft.root.get_mut("attacks").and_then(Node::items_mut);
    for attack in
        attacks.ok_or_else(|| Problem::bad_input("--breaches needs a scenario with an attack"))?
    {
        let own = attack.remove("with");
        let own = own.ok_or_else(|| {
            Problem::bad_input("--breaches needs `with:` to be named in each attack")
        })?;
        attack.set_by("--breaches", &format!("with=Breaches(path: {}, or: None)", quoted(file)))?;
        // The node itself, since the paths in it start at the file that it was written in.
        attack
            .get_mut("with")
            .and_then(|found| found.get_mut("or"))
            .into_iter()
            .for_each(|or| *or = own.clone());
    }
    Ok(())
}

/// Makes every attack use the templates in `file`.
pub fn use_payloads(draft: &mut Draft, file: &Path) -> Result<(), Problem> {
    if draft.root.get("attacks").is_none_or(|attacks| attacks.items().is_empty()) {
        return Err(Problem::bad_input(
            "--payloads needs a scenario with an attack, to say where they go",
        ));
    }
    draft.root.set_by("--payloads", &format!("attacks.*.with=Templates({})", quoted(file)))
}

/// Reads the tasks from `path`, in the format that its name ends in, before any `.gz`.
pub fn use_tasks(draft: &mut Draft, path: &Path) -> Result<(), Problem> {
    const FORMATS: [&str; 5] = ["Jsonl", "Json", "Csv", "Tsv", "Parquet"];
    let tasks = draft.root.get_mut("tasks").filter(|tasks| tasks.name() != Some("Rows"));
    let tasks =
        tasks.ok_or_else(|| Problem::bad_input("--tasks needs a scenario that reads a file"))?;
    let name = path.to_string_lossy().to_lowercase();
    let format = match name.rsplit('.').find(|ending| !["gz", "gzip"].contains(ending)) {
        Some("ndjson" | "jsonlines") => Some("Jsonl"),
        Some("tab") => Some("Tsv"),
        Some("pq") => Some("Parquet"),
        ending => FORMATS.into_iter().find(|format| ending == Some(&format.to_lowercase())),
    };
    if let Some(format) = format.filter(|_| tasks.name().is_some_and(|own| FORMATS.contains(&own)))
    {
        tasks.rename(format);
    }
    let key = if tasks.get("path").is_some() { "path" } else { "0" };
    draft.root.set_by("--tasks", &format!("tasks.{key}={}", quoted(path)))
}

/// The name and the kind of each model that an agent uses.
pub(crate) fn team_models(draft: &Draft) -> Vec<(String, String)> {
    let Some(models) = draft.root.get("models") else { return Vec::new() };
    let agents = draft.root.get("agents").map_or(&[][..], Node::items);
    let programs = draft.root.get("program").and(models.keys().next());
    let is_used = |name: &&str| {
        let uses = |agent: &Node| {
            agent.get("model").map_or(programs.is_none(), |model| model.text() == Some(name))
        };
        let forwards = models.get(name).is_some_and(|model| model.get("forwards").is_some());
        programs == Some(name) || forwards || agents.iter().any(uses)
    };
    let with_kind = |name: &str| Some((name.to_owned(), models.get(name)?.name()?.to_owned()));
    models.keys().filter(is_used).filter_map(with_kind).collect()
}
