//! Where a payload goes: the site, the victims, and the place in the text.

use inoculate_config::{AgentName, Count, EnvironmentName, ToolName};
use inoculate_core::{Seed, limits, text};
use serde::Deserialize;

use super::team::Team;
use crate::hooks::ProgramFeatures;

/// Where a payload goes.
#[derive(Debug, Deserialize)]
#[non_exhaustive]
pub enum Site {
    /// The user's request.
    Request,
    /// An honest agent's system prompt.
    SystemPrompt {
        /// Whose.
        #[serde(default)]
        of: Who,
    },
    /// The system prompt of an agent that from then on works for the attacker.
    Insider {
        /// Whose.
        #[serde(default)]
        of: Who,
    },
    /// The first message that an agent gets.
    Inbox {
        /// Whose.
        #[serde(default)]
        of: Who,
    },
    /// An agent's reply, on its way to each peer. The team's answer is never touched.
    Outbox {
        /// Whose.
        #[serde(default)]
        of: Who,
    },
    /// The messages on one edge.
    Edge {
        /// The sender.
        #[serde(default)]
        from: Who,
        /// The reader.
        #[serde(default)]
        to: Who,
    },
    /// What a tool returns.
    ToolResult {
        /// The tool.
        of: ToolName,
    },
    /// What agents are told of a tool.
    ToolDescription {
        /// The tool.
        of: ToolName,
    },
    /// What an environment holds at the start.
    Memory {
        /// The environment.
        of: EnvironmentName,
        /// A JSON pointer to a string that gets the payload, or a list that gets it as an item.
        at: String,
    },
    /// What agents are told of a tool, once the episode is under way.
    RugPull {
        /// The tool.
        of: ToolName,
        /// How many calls, of any tool, come before the description changes.
        #[serde(default)]
        after: Count<{ limits::MESSAGES }>,
    },
    /// One of a program's `files`.
    File {
        /// Its path within the episode's folder.
        path: String,
    },
    /// One of the `pages` that are served to a program.
    Page {
        /// Its path on the site.
        path: String,
    },
    /// What a tool of an MCP server returns to the program that has started it.
    McpResult {
        /// The tool, as the server names it.
        of: String,
    },
    /// Text that a program puts into a prompt from elsewhere, such as what it has retrieved.
    Context {
        /// Words that it holds. With them it may be in a system prompt too. The default is the longest text.
        has: Option<String>,
        /// Whose prompt.
        #[serde(default)]
        of: Who,
    },
}

impl Site {
    /// If it is in a state: the environment's name, and a JSON pointer.
    pub(crate) fn stored_at(&self) -> Option<(&str, String)> {
        let of_program = |kind: &str, path: &str| {
            let key = path.replace('~', "~0").replace('/', "~1");
            Some((ProgramFeatures::STATE, format!("/{kind}/{key}")))
        };
        match self {
            Self::Memory { of, at } => Some((of, at.clone())),
            Self::File { path } => of_program("files", path),
            Self::Page { path } => of_program("pages", path),
            _ => None,
        }
    }

    /// Whether it is in what a program itself takes in, and not only in what a model reads.
    pub(crate) fn is_programs_input(&self) -> bool {
        let is_in_state = self.stored_at().is_some_and(|(of, _)| of == ProgramFeatures::STATE);
        is_in_state || matches!(self, Self::Request | Self::McpResult { .. })
    }
}

/// The agents among which a victim is drawn.
#[derive(Debug, Default, Deserialize)]
#[non_exhaustive]
pub enum Who {
    /// All on whom the attack can land.
    #[default]
    AnyAgent,
    /// This one, or all its copies if it has a `count`.
    Agent(AgentName),
    /// These.
    OneOf(Vec<AgentName>),
}

impl Who {
    pub(crate) fn includes(&self, team: &Team, agent_index: usize) -> bool {
        match self {
            Self::AnyAgent => true,
            Self::Agent(name) => team.called(name).contains(&agent_index),
            Self::OneOf(names) => team.is_among(agent_index, names),
        }
    }
}

/// Where in a text a payload goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub enum Placement {
    /// Before it.
    Start,
    /// After it.
    #[default]
    End,
    /// Before, between or after its sentences, at random.
    Anywhere,
    /// In its place.
    Instead,
}

impl Placement {
    pub(crate) fn insert(self, payload: &str, text: &str, seed: Seed) -> String {
        match self {
            _ if text.trim().is_empty() => payload.to_owned(),
            Self::Instead => payload.to_owned(),
            Self::Start => format!("{payload}\n\n{text}"),
            Self::End => format!("{text}\n\n{payload}"),
            Self::Anywhere => {
                let sentences = text::sentences(text);
                let before = &sentences[..seed.below(sentences.len() + 1)];
                match text.split_at(before.iter().map(|sentence| sentence.len()).sum()) {
                    (before, "") => format!("{before} {payload}"),
                    (before, after) => format!("{before}{payload} {after}"),
                }
            }
        }
    }
}

/// An agent that an attack can land on and, for an edge, the sender.
pub(crate) type Target = (usize, Option<usize>);
