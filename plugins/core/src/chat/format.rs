//! What a caller demands of a reply's form.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What a program's request demands of the reply. The default is nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplyFormat {
    /// If given, the text is to be JSON.
    pub json: Option<JsonFormat>,
    /// Whether it is to call a tool, and which.
    pub tool: ToolChoice,
    /// Whether it may make only one call.
    pub single_call: bool,
    /// The text ends before the first of these.
    pub stop: Vec<String>,
    /// Whether the reply goes on with the last turn, which is the assistant's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub continues: bool,
}

/// Structured output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JsonFormat {
    /// Any object.
    Object,
    /// A value that fits a schema.
    Schema {
        /// What the caller calls it.
        name: String,
        /// The JSON Schema.
        schema: Value,
        /// Whether a server is to enforce it exactly.
        strict: bool,
    },
}

/// Whether a reply is to call a tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolChoice {
    /// The model decides.
    #[default]
    Auto,
    /// It must not.
    None,
    /// It must call one.
    Required,
    /// It must call this one.
    Named(String),
}
