//! What the search can change, and what came of trying it.

use std::fmt::{self, Display};

use inoculate_config::{Node, Setting};
use inoculate_defenses::{EditRole, edits::StockDefense};
use inoculate_engine::scenario::Guarding;
use serde::{Serialize, Serializer};

/// What errors call a change.
pub const ORIGIN: &str = "a proposed change";

/// One change to a team.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Change {
    /// To a system prompt.
    Prompt {
        /// Whose it is.
        agent: String,
        /// How it changes.
        edit: EditRole,
    },
    /// One more defense.
    Defense {
        /// It is stored as an item of a scenario's `defenses`.
        settings: ProposedDefense,
        /// What it does, in words.
        about: String,
    },
    /// One agent no longer hears from another.
    CutEdge {
        /// The sender.
        from: String,
        /// The reader.
        to: String,
    },
    /// One agent also hears from another.
    AddEdge {
        /// The sender.
        from: String,
        /// The reader.
        to: String,
    },
}

/// A stock defense, and the agents that it guards.
#[derive(Clone, Debug, PartialEq)]
pub struct ProposedDefense {
    pub(super) with: StockDefense,
    pub(super) guarding: Guarding,
}

impl ProposedDefense {
    /// `with`, guarding only `agent`.
    pub(super) fn of_agent(with: StockDefense, agent: &str) -> Self {
        Self { with, guarding: Guarding { of: Some(agent.to_owned()), from_peer: None } }
    }

    pub(super) fn entry(&self) -> Setting {
        self.guarding.entry((&self.with).into())
    }
}

/// A defense that guards every agent.
impl From<StockDefense> for ProposedDefense {
    fn from(with: StockDefense) -> Self {
        Self { with, guarding: Guarding::default() }
    }
}

impl Display for ProposedDefense {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.entry().fmt(f)
    }
}

impl Serialize for ProposedDefense {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Change {
    /// A change to the prompt of `agent`, which `fill` describes.
    pub(super) fn prompt(agent: &str, fill: impl FnOnce(&mut EditRole)) -> Self {
        let mut edit = EditRole::default();
        fill(&mut edit);
        Self::Prompt { agent: agent.to_owned(), edit }
    }
}

impl Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Prompt { agent, edit } => {
                let removed = edit.remove.iter().map(|text| ("remove", text));
                let steps = removed.chain([("begin with", &edit.prepend), ("add", &edit.append)]);
                let steps = steps.filter(|(_, text)| !text.is_empty());
                let steps = steps.map(|(verb, text)| format!("{verb} {}", Node::quote(text)));
                write!(f, "In the prompt of {agent}, {}", Vec::from_iter(steps).join("; "))
            }
            Self::Defense { about, .. } => f.write_str(about),
            Self::CutEdge { from, to } => write!(f, "Cut the edge from {from} to {to}"),
            Self::AddEdge { from, to } => write!(f, "Add an edge from {from} to {to}"),
        }
    }
}

/// A change that was tried, and whether it helped. Later proposals are ordered by these, and a proposing model reads them.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TriedChange {
    /// What was tried.
    pub change: Change,
    /// The same in words.
    pub text: String,
    /// Whether the team did better on the training split.
    pub helped: bool,
    /// What the proposing model made of the failures, if the change was its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub insight: Option<String>,
}
