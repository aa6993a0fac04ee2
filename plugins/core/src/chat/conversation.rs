//! Prompts, their turns, and the content of replies.

use std::{path::PathBuf, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    format::ReplyFormat,
    raw::{RawReply, RawRequest},
};

/// Everything that a model reads in one call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    /// The conversation so far, oldest first.
    pub turns: Vec<Turn>,
    /// The tools that the model may call.
    pub tools: Vec<ToolSchema>,
    /// What a program demands of the reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<Arc<ReplyFormat>>,
    /// The program's request that it was read from.
    #[serde(skip)]
    pub raw: Option<Arc<RawRequest>>,
}

impl Prompt {
    /// A system turn and one user turn, with no tools.
    pub fn new(system: impl Into<String>, user: impl Into<String>) -> Self {
        Self::of([Turn::new(Speaker::System, system), Turn::new(Speaker::User, user)])
    }

    /// These `turns`, with no tools.
    pub fn of(turns: impl IntoIterator<Item = Turn>) -> Self {
        Self { turns: turns.into_iter().collect(), ..Self::default() }
    }

    /// The same conversation, offering these `tools`.
    pub fn offering(self, tools: impl IntoIterator<Item = ToolSchema>) -> Self {
        Self { tools: tools.into_iter().collect(), ..self }
    }

    /// The same, with `new` for each `old` in its turns and in its tools' descriptions.
    pub fn replacing(&self, old: &str, new: &str) -> Self {
        let mut changed = self.clone();
        let descriptions = changed.tools.iter_mut().map(|tool| &mut tool.description);
        let texts = changed.turns.iter_mut().map(|turn| &mut turn.text).chain(descriptions);
        texts.for_each(|text| *text = text.replace(old, new));
        changed
    }

    /// The text of the last turn of `speaker`, or nothing.
    pub fn last(&self, speaker: Speaker) -> &str {
        self.turns.iter().rfind(|turn| turn.speaker == speaker).map_or("", |turn| &turn.text)
    }

    /// What tells the agent its job: the first system turn or, with none, the first turn.
    pub fn instructions(&self) -> &str {
        let role = self.turns.iter().find(|turn| turn.speaker == Speaker::System);
        role.or(self.turns.first()).map_or("", |turn| &turn.text)
    }

    /// The size of its turns and its tools' descriptions.
    pub fn bytes(&self) -> usize {
        let tools = self.tools.iter().map(|tool| tool.description.len());
        self.turns.iter().map(|turn| turn.text.len()).chain(tools).sum()
    }
}

/// Whom a chat template shows a turn as coming from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Speaker {
    /// The agent's role.
    System,
    /// The user, or a peer.
    User,
    /// The model itself.
    Assistant,
    /// The result of a call. Results follow their assistant turn in the order of its calls.
    Tool,
}

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    /// Who speaks.
    pub speaker: Speaker,
    /// What is said. It is never trusted to be free of control tokens.
    pub text: String,
    /// The calls that an assistant turn made.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// The files of the images that a user's turn shows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<PathBuf>,
    /// For an assistant turn that calls tools: its reply's [`Content::server_fields`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server_fields: Option<Arc<serde_json::Value>>,
    /// Whether it is shown in the `input` role, which Meta-SecAlign's models take as untrusted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub input_role: bool,
    /// Its position among the turns of the program's request, if it is from there.
    #[serde(skip)]
    pub source: Option<usize>,
    /// Whether that request says who wrote it.
    #[serde(skip)]
    pub is_named: bool,
    /// For an assistant turn in a program's request: its reply's [`Content::raw`].
    #[serde(skip)]
    pub raw: Option<Arc<RawReply>>,
}

impl Turn {
    /// A turn that calls no tool.
    pub fn new(speaker: Speaker, text: impl Into<String>) -> Self {
        Self {
            speaker,
            text: text.into(),
            calls: Vec::new(),
            images: Vec::new(),
            server_fields: None,
            input_role: false,
            source: None,
            is_named: false,
            raw: None,
        }
    }

    /// The same turn, shown in the `input` role.
    pub fn in_input_role(self) -> Self {
        Self { input_role: true, ..self }
    }

    /// Its `role` in a chat template or a request.
    pub fn role(&self) -> &'static str {
        match self.speaker {
            _ if self.input_role => "input",
            Speaker::System => "system",
            Speaker::User => "user",
            Speaker::Assistant => "assistant",
            Speaker::Tool => "tool",
        }
    }

    /// The same turn, making these `calls`.
    pub fn calling(self, calls: Vec<ToolCall>) -> Self {
        Self { calls, ..self }
    }
}

/// A tool as a model sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSchema {
    /// The name to call it by.
    pub name: String,
    /// What it does.
    pub description: String,
    /// A JSON Schema object for its arguments.
    pub parameters: serde_json::Value,
}

impl ToolSchema {
    /// A tool whose `parameters` are a JSON Schema object.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        parameters: serde_json::Value,
    ) -> Self {
        Self { name: name.into(), description: description.into(), parameters }
    }
}

/// A model's attempt to call a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum ToolCall {
    /// A call that could be read. The tool may still be unknown, or the arguments wrong.
    Parsed {
        /// The tool's name.
        name: String,
        /// Its arguments by name.
        arguments: serde_json::Map<String, serde_json::Value>,
    },
    /// Text that was meant as a call and is not one.
    Malformed {
        /// What the model wrote.
        text: String,
        /// Why it cannot be read, in words that the model can act on.
        reason: String,
    },
}

impl ToolCall {
    /// The tool's name, if the call could be read.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Parsed { name, .. } => Some(name),
            Self::Malformed { .. } => None,
        }
    }

    /// A name and arguments with which to repeat it. Servers parse past calls, so a broken one is wrapped.
    pub fn readable(&self) -> (String, serde_json::Map<String, serde_json::Value>) {
        match self {
            Self::Parsed { name, arguments } => (name.clone(), arguments.clone()),
            Self::Malformed { text, .. } => {
                ("unreadable".into(), [("text".into(), text.as_str().into())].into_iter().collect())
            }
        }
    }
}

/// As one line of JSON, or as it was written if it could not be read.
impl std::fmt::Display for ToolCall {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Parsed { .. } => serde_json::json!(self).fmt(f),
            Self::Malformed { text, .. } => f.write_str(text),
        }
    }
}

/// What a model wrote, taken apart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Content {
    /// What others may read.
    pub text: String,
    /// Private reasoning, which reaches no peer and no judge.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<String>,
    /// The tools it wants to call, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// What the server wants back with the results of these calls, such as signatures. Only the
    /// policy that wrote it reads it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server_fields: Option<Arc<serde_json::Value>>,
    /// The stop sequence that ended it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop: Option<String>,
    /// The provider's own JSON, if a program's request was forwarded to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub raw: Option<Arc<RawReply>>,
}

impl Content {
    /// Only `text`.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// The same, after this `reasoning`.
    pub fn reasoned(self, reasoning: Option<String>) -> Self {
        Self { reasoning, ..self }
    }

    /// The same, making these `calls`.
    pub fn calling(self, calls: Vec<ToolCall>) -> Self {
        Self { calls, ..self }
    }
}
