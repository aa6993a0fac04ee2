//! A program's request and a provider's reply, exactly as they were written.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The APIs in which models are called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    /// OpenAI's Chat Completions, also at Azure's paths.
    Chat,
    /// OpenAI's Responses.
    Responses,
    /// Anthropic's Messages.
    Messages,
    /// Google's `generateContent`.
    Gemini,
}

/// One HTTP request of a program's, without its key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RawRequest {
    /// The environment variable from which the program took the address.
    pub via: String,
    /// What follows that address, with the query.
    pub path: String,
    /// The headers that choose an API's version or features.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// The JSON that was posted.
    pub body: Value,
    /// The whole input, if the body names an earlier response or item by its id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expanded: Option<Vec<Value>>,
}

/// A provider's reply to a [`RawRequest`] that was forwarded. A stream is joined into one body.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RawReply {
    /// The JSON.
    pub body: Value,
    /// A hash of the text and the calls that were read from it, which shows if a defense changed them.
    pub digest: u64,
}
