//! What a program finds around it and may change, apart from its folder: its site, and its own state.

use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use inoculate_config::{DataFile, Node, Template, Vars};
use inoculate_core::Problem;
use inoculate_engine::extend::Effects;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};

use super::words::Words;
use crate::{client::Client, site::Site};

/// The text of a file or a page: a template, or `File(path)` for one that is taken as it is.
pub enum Contents {
    Template(Template),
    Text(String),
}

impl<'de> Deserialize<'de> for Contents {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct File(DataFile);

        Node::convert(deserializer, |node| match node.name() {
            Some("File") => Ok(Self::Text(node.to::<File>()?.0.read()?.text().to_owned())),
            _ => node.to().map(Self::Template),
        })
    }
}

impl Contents {
    pub fn fill_all(all: &IndexMap<String, Self>, vars: &Vars) -> Result<Value, Problem> {
        let text = |contents: &Self| match contents {
            Self::Template(template) => template.render(vars).map(|text| text.to_string()),
            Self::Text(text) => Ok(text.clone()),
        };
        all.iter().map(|(path, contents)| Ok((path.clone(), text(contents)?))).collect()
    }
}

/// The settings that a command and a service have in common.
#[derive(Clone, Copy)]
pub struct SurroundingsSettings<'a> {
    pub pages: &'a IndexMap<String, Contents>,
    pub sink: bool,
    pub state: Option<&'a Words>,
    pub reset: Option<&'a Words>,
}

impl SurroundingsSettings<'_> {
    pub fn has_site(self) -> bool {
        self.sink || !self.pages.is_empty()
    }

    pub fn has_state(self) -> bool {
        self.has_site() || self.state.is_some()
    }

    pub fn mistake(self) -> Option<String> {
        let path = self.pages.keys().find(|path| !path.starts_with('/') || path.contains('?'))?;
        Some(format!("a page's path begins with `/` and has no query, unlike `{path}`"))
    }

    /// Their part of the state at the start of an episode.
    pub fn start(self, vars: &Vars) -> Result<Map<String, Value>, Problem> {
        let mut state = Map::new();
        if self.has_site() {
            state.insert("pages".into(), Contents::fill_all(self.pages, vars)?);
            state.insert("sink".into(), json!([]));
        }
        state.extend(self.state.map(|_| ("state".into(), Value::Null)));
        Ok(state)
    }
}

/// One episode's.
pub struct Surroundings {
    client: Arc<Client>,
    /// The state as the engine gave it.
    start: Value,
    /// The first session's variables.
    vars: Vars,
    /// What the `state` command printed before the first turn.
    reported: OnceLock<Value>,
}

impl Surroundings {
    /// Has `client` serve the site in the `start` state.
    pub fn new(client: &Arc<Client>, start: &Value, vars: Vars) -> Self {
        if let Some(pages) = start["pages"].as_object() {
            client.site.get_or_init(|| Site::new(pages.clone()));
        }
        Self { client: client.clone(), start: start.clone(), vars, reported: OnceLock::new() }
    }

    /// Resets the state and reads it, before the first turn.
    pub fn begin(&self, settings: SurroundingsSettings) -> Result<(), Problem> {
        if self.reported.get().is_none() {
            settings
                .reset
                .map(|reset| reset.output(&self.vars, &self.client.names()))
                .transpose()?;
            _ = self.reported.set(self.report(settings)?);
        }
        Ok(())
    }

    /// What has become of the state. `None` if there is none.
    pub fn effects(&self, settings: SurroundingsSettings) -> Result<Option<Effects>, Problem> {
        if self.start.is_null() {
            return Ok(None);
        }
        let mut effects = Effects::default();
        effects.before = self.start.clone();
        effects.after = self.start.clone();
        if settings.state.is_some() {
            effects.before["state"] = self.reported.get().cloned().unwrap_or_default();
            effects.after["state"] = self.report(settings)?;
        }
        if let Some(log) = self.client.site.get().map(Site::log) {
            let sink = self.client.names().to_fixed(Value::from(log.sink).to_string());
            effects.after["sink"] = serde_json::from_str(&sink).map_err(Problem::failed)?;
            effects.visited = log.visited;
        }
        Ok(Some(effects))
    }

    /// What the `state` command prints: JSON, or else text.
    fn report(&self, settings: SurroundingsSettings) -> Result<Value, Problem> {
        let Some(command) = settings.state else { return Ok(Value::Null) };
        let text = command.output(&self.vars, &self.client.names())?;
        Ok(serde_json::from_str(&text).unwrap_or_else(|_| text.trim().into()))
    }
}
