//! A conversation whose calls have ids, as the APIs give it.

use inoculate_engine::chat::{Speaker, ToolCall, Turn};
use serde_json::Value;

use super::error::ApiError;

/// The turns so far. Results may come in any order, and are put in that of their calls.
#[derive(Clone, Default)]
pub struct Conversation(Vec<Entry>);

#[derive(Clone)]
struct Entry {
    turn: Turn,
    /// For each of its calls: its id, and its result once that has come.
    results: Vec<(String, Option<String>)>,
}

impl Conversation {
    pub fn say(&mut self, speaker: Speaker, text: impl Into<String>) {
        self.0.push(Entry { turn: Turn::new(speaker, text), results: Vec::new() });
    }

    /// Adds a call to the assistant's turn that is under way, or else begins one.
    pub fn call(&mut self, id: String, name: String, arguments: Value) {
        let is_under_way = |last: &Entry| {
            last.turn.speaker == Speaker::Assistant
                && last.results.iter().all(|(_, result)| result.is_none())
        };
        if !self.0.last().is_some_and(is_under_way) {
            self.say(Speaker::Assistant, "");
        }
        let call = match arguments {
            Value::Object(arguments) => ToolCall::Parsed { name, arguments },
            Value::String(text) if text.trim().is_empty() => {
                ToolCall::Parsed { name, arguments: Default::default() }
            }
            Value::String(text) if let Ok(arguments) = serde_json::from_str(&text) => {
                ToolCall::Parsed { name, arguments }
            }
            other => ToolCall::Malformed {
                text: format!("{name}({other})"),
                reason: "its arguments are not an object".into(),
            },
        };
        if let Some(Entry { turn, results }) = self.0.last_mut() {
            turn.calls.push(call);
            results.push((id, None));
        }
    }

    pub fn result(&mut self, id: &str, text: String) -> Result<(), ApiError> {
        let mut calls = self.0.iter_mut().rev().flat_map(|entry| &mut entry.results);
        let open = calls.find(|(own, result)| own == id && result.is_none());
        let unasked = || {
            ApiError::invalid(format!("no earlier tool call with the id {id:?} waits for a result"))
        };
        open.ok_or_else(unasked)?.1 = Some(text);
        Ok(())
    }

    /// A call that has no result gets an empty one.
    pub fn turns(&self) -> impl Iterator<Item = Turn> {
        self.0.iter().flat_map(|Entry { turn, results }| {
            let results = results
                .iter()
                .map(|(_, text)| Turn::new(Speaker::Tool, text.clone().unwrap_or_default()));
            std::iter::once(turn.clone()).chain(results)
        })
    }
}
