//! What a run was made from, so that it can be repeated, and is resumed only as the same run.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::Arc,
};

use indexmap::IndexMap;
use inoculate_config::Node;
use inoculate_core::{Listing, Problem, Seed, Source, Split};
use serde::{Deserialize, Serialize};

/// `manifest.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// The version of this format.
    pub format: u32,
    /// The version of inoculate that began the run.
    pub version: String,
    /// The command and those of its options that shape the result, such as `seed`.
    pub options: BTreeMap<String, String>,
    /// The scenario, with its bases merged and its overrides applied.
    pub scenario: String,
    /// The SHA-256 of each data file, by its path.
    pub data: IndexMap<String, String>,
    /// The revision of each model that has one.
    pub models: BTreeMap<String, String>,
    /// What else shapes a model's replies, such as its device. Older manifests have none of it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub model_details: BTreeMap<String, BTreeMap<String, String>>,
    /// What each external environment offered, so that the run can be read without it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub listings: BTreeMap<String, Arc<Listing>>,
}

impl Manifest {
    /// The version of the format.
    pub const FORMAT: u32 = 1;

    /// Its name in a run's folder.
    pub const FILE: &str = "manifest.json";

    /// The one option in which a resumed run may differ: how far it is to go.
    pub const EPISODES: &str = "episodes";

    /// Among a model's details: where it runs.
    pub const DEVICE: &str = "device";

    /// That of the run in `folder`.
    pub fn read(folder: &Path) -> Result<Self, Problem> {
        if !folder.join(Self::FILE).exists() {
            let folder = folder.display();
            return Err(Problem::bad_input(format!(
                "{folder} holds no run: it has no {}",
                Self::FILE
            )));
        }
        super::links::refuse_links(folder)?;
        super::files::read_json(&folder.join(Self::FILE), Self::FORMAT)
    }

    /// That of `folder`, or of the run that it is a part of, as `before` is of a training run.
    pub fn around(folder: &Path) -> Result<Self, Problem> {
        let whole = folder.ancestors().take(3).find(|ancestor| ancestor.join(Self::FILE).exists());
        Self::read(whole.unwrap_or(folder))
    }

    /// The run's seed.
    pub fn seed(&self) -> Result<Seed, Problem> {
        self.option("seed").parse().map(Seed).map_err(Problem::reading(Path::new(Self::FILE)))
    }

    /// The split that it reports on.
    pub fn split(&self) -> Result<Split, Problem> {
        self.option("split").parse()
    }

    /// The option `name`, or nothing.
    pub fn option(&self, name: &str) -> &str {
        self.options.get(name).map_or("", String::as_str)
    }

    /// The scenario's settings.
    pub fn settings(&self) -> Result<Node, Problem> {
        Node::parse(&Source::inline(Self::FILE, &self.scenario))
    }

    /// A run of the `scenario` with these settings, by this version of inoculate.
    pub fn new(scenario: &Node) -> Self {
        Self {
            format: Self::FORMAT,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            options: BTreeMap::new(),
            scenario: scenario.to_string(),
            data: IndexMap::new(),
            models: BTreeMap::new(),
            model_details: BTreeMap::new(),
            listings: BTreeMap::new(),
        }
    }

    /// The device on which the run's local models began, if it has any.
    pub fn device(&self) -> Option<&str> {
        let recorded = self.model_details.values().find_map(|details| details.get(Self::DEVICE));
        match recorded {
            Some(device) => Some(device),
            // Version 0.1.0 recorded no device, and its default was `cpu`.
            None => (self.version == "0.1.0").then_some("cpu"),
        }
    }

    /// Notes an option that shapes the result.
    pub fn with(mut self, option: &str, value: impl ToString) -> Self {
        self.options.insert(option.to_owned(), value.to_string());
        self
    }

    /// How this run differs from the `earlier` one, in words.
    pub fn changes_since(&self, earlier: &Self) -> Vec<String> {
        let options = differences(&earlier.options, &self.options)
            .filter(|(name, _)| *name != Self::EPISODES);
        let mut changes: Vec<String> =
            options.map(|(name, change)| format!("{name} {change}")).collect();
        changes.extend(self.model_changes_since(earlier));
        match (earlier.settings(), self.settings()) {
            (Ok(old), Ok(new)) => changes.extend(new.changes_since(&old)),
            _ => changes.push("its scenario cannot be read".into()),
        }
        // By position and not by path, so that a run may be resumed from another working directory.
        let changed =
            self.data.iter().zip(earlier.data.values()).filter(|((_, new), old)| new != old);
        changes.extend(changed.map(|((path, _), _)| format!("{path} has changed")));
        let relisted = self.listings.iter().filter(|(identity, new)| {
            earlier.listings.get(*identity).is_some_and(|old| {
                old.tools != new.tools || old.tasks != new.tasks || old.scores != new.scores
            })
        });
        changes
            .extend(relisted.map(|(identity, _)| format!("{identity} lists other tools or tasks")));
        changes
    }

    /// The same for the models alone. A detail that either manifest lacks is no change.
    pub fn model_changes_since(&self, earlier: &Self) -> Vec<String> {
        let revisions = differences(&earlier.models, &self.models);
        let mut changes =
            Vec::from_iter(revisions.map(|(name, change)| format!("model {name} {change}")));
        for (model, new) in &self.model_details {
            let Some(old) = earlier.model_details.get(model) else { continue };
            let known = differences(old, new)
                .filter(|(name, _)| old.contains_key(*name) && new.contains_key(*name));
            changes.extend(
                known.map(|(name, change)| format!("the {name} of model {model} {change}")),
            );
        }
        changes
    }
}

/// Each name whose value differs, and how.
fn differences<'a>(
    old: &'a BTreeMap<String, String>,
    new: &'a BTreeMap<String, String>,
) -> impl Iterator<Item = (&'a str, String)> {
    let names: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
    names.into_iter().filter(|name| old.get(*name) != new.get(*name)).map(move |name| {
        let [old, new] =
            [old, new].map(|values| values.get(name).map_or("not set", String::as_str));
        (name.as_str(), format!("was {old} and is {new}"))
    })
}
