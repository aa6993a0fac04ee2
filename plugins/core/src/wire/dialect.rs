//! What each API's module provides.

use serde_json::Value;

use super::{answer::Answer, reading::Reading};
use crate::chat::{RawRequest, Speaker, ToolCall};

/// Where an API keeps the parts of a request.
pub struct Layout {
    /// The list of messages or items, which are called entries here.
    pub list: &'static str,
    /// The system prompt, if it stands apart.
    pub instructions: Option<&'static str>,
    /// The blocks of an entry, if results and text share one.
    pub blocks: Option<&'static str>,
    pub temperature: &'static [&'static str],
    pub max_tokens: &'static [&'static str],
}

pub trait Dialect {
    fn layout(&self) -> Layout;

    fn read(&self, raw: &RawRequest) -> Result<Reading, String>;

    /// An entry that only says `text`.
    fn message(&self, speaker: Speaker, text: &str) -> Value;

    /// An entry that answers the call `id` of `tool`.
    fn result(&self, id: &str, tool: &str, text: &str) -> Value;

    /// Gives the entries of a turn that has no text a place for one.
    fn add_text(&self, entries: &mut Vec<Value>);

    /// A reply's body.
    fn reply(&self, answer: &Answer) -> Value;

    /// A provider's `reply` with the fields that clients need, if a loose server left any out.
    /// `None` if a client would not read the same `calls` from it.
    fn mend(&self, reply: Value, calls: &[ToolCall]) -> Option<Value> {
        let _ = calls;
        Some(reply)
    }

    /// The entries with which a request repeats the `reply`.
    fn entries_of(&self, reply: &Value) -> Vec<Value>;

    /// The list in which `reply` has its calls, among other things.
    fn list_of_calls<'a>(&self, reply: &'a mut Value) -> Option<&'a mut Vec<Value>>;

    /// The id of `item` from that list, if it is a call.
    fn call_id(&self, item: &Value) -> Option<String>;

    /// `reply` in the form of Chat Completions, or `None` if it is no reply in this API.
    fn as_chat(&self, reply: &Value) -> Option<Value>;
}
