//! What an external environment offers. A run stores it, so its scenario loads with no server.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Split, Task, chat::ToolSchema, effect::Effect};

/// The tools of an external environment, and any tasks of its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    /// Its tools.
    pub tools: Vec<ToolSchema>,
    /// Its tasks, each with the split that it belongs to, if any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<(Task, Option<Split>)>,
    /// The names of the scores that it gives at the end of an episode.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scores: Vec<String>,
    /// What it says that its tools do, by their names. For the others that is guessed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub effects: BTreeMap<String, Effect>,
    /// Whether its sessions all work on one state, so that only one may be open at a time.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shares_state: bool,
}
