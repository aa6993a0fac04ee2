//! A request, taken apart into turns that remember the entries which they came from.

use indexmap::IndexSet;
use serde_json::Value;

use super::texts;
use crate::chat::{ReplyFormat, Speaker, ToolCall, ToolSchema, Turn, call_arguments};

/// Goes before the result of a call that the program has marked as failed.
pub const FAILED: &str = "Error: ";

/// What a prompt does not show of its request.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limits {
    /// The tools whose calls the proxy cannot see, such as those that the provider runs.
    pub hosted: Vec<String>,
    /// The kinds of content that only the program's own API can carry, such as images.
    pub unread: IndexSet<String>,
    /// The settings that only the program's own API can carry.
    pub untranslated: IndexSet<String>,
}

#[derive(Default)]
pub struct Reading {
    pub model: String,
    pub parts: Vec<Part>,
    pub tools: Vec<ToolSchema>,
    pub format: ReplyFormat,
    pub temperature: Option<f32>,
    pub max_tokens: Option<usize>,
    pub limits: Limits,
    /// Entries that are no turn, such as reasoning. They go with the next one.
    pub loose: Vec<Value>,
}

/// One turn, and what was written for it.
pub struct Part {
    pub turn: Turn,
    /// The ids of its calls, or of the call that it answers.
    pub ids: Vec<String>,
    /// None for a call's missing result.
    pub entries: Vec<Value>,
    /// The position of the entry that it is a part of. `None` for a system prompt that stands apart.
    pub position: Option<usize>,
    pub has_failed: bool,
}

impl Reading {
    pub fn instruct(&mut self, instructions: &Value) {
        self.say(Speaker::System, None, instructions.clone());
        self.parts.pop_if(|part| part.turn.text.is_empty());
    }

    pub fn say(&mut self, speaker: Speaker, position: Option<usize>, entry: Value) {
        let part = self.part(speaker, position, entry);
        self.parts.push(part);
    }

    fn part(&mut self, speaker: Speaker, position: Option<usize>, entry: Value) -> Part {
        let mut entries = std::mem::take(&mut self.loose);
        entries.push(entry);
        let (text, others) = texts::read(&mut entries);
        self.limits.unread.extend(others);
        let turn = Turn::new(speaker, text);
        Part { turn, ids: Vec::new(), entries, position, has_failed: false }
    }

    /// The assistant's turn to which no result has come yet, if the last one is.
    pub fn open_turn(&mut self) -> Option<&mut Part> {
        let is_awaited =
            |part: &Part| part.turn.speaker == Speaker::Tool && part.entries.is_empty();
        let last = self.parts.iter_mut().rfind(|part| !is_awaited(part));
        last.filter(|part| part.turn.speaker == Speaker::Assistant)
    }

    /// Adds a call to the [`open_turn`](Self::open_turn), and keeps a place for its result.
    pub fn call(&mut self, id: String, name: String, arguments: &Value) {
        let call = match call_arguments(arguments) {
            Some(arguments) => ToolCall::Parsed { name, arguments },
            None => ToolCall::Malformed {
                text: format!("{name}({arguments})"),
                reason: "its arguments are not an object".into(),
            },
        };
        let Some(part) = self.open_turn() else { return };
        part.turn.calls.push(call);
        part.ids.push(id.clone());
        let turn = Turn::new(Speaker::Tool, "");
        let entries = Vec::new();
        self.parts.push(Part { turn, ids: vec![id], entries, position: None, has_failed: false });
    }

    /// Results may come in any order, and are put in that of their calls.
    pub fn result(&mut self, id: &str, position: usize, entry: Value) -> Result<&mut Part, String> {
        let awaits = |part: &Part| part.entries.is_empty() && part.ids == [id];
        let unasked = || format!("no earlier tool call with the id {id:?} waits for a result");
        let last = self.parts.iter().rposition(awaits).ok_or_else(unasked)?;
        // Gemini's calls need have no ids, so those of one tool are answered in order.
        let turn = self.parts[..last].iter().rposition(|part| part.turn.speaker != Speaker::Tool);
        let slot = (turn.unwrap_or(0)..last).find(|&at| awaits(&self.parts[at])).unwrap_or(last);
        self.parts[slot] =
            Part { ids: vec![id.to_owned()], ..self.part(Speaker::Tool, Some(position), entry) };
        Ok(&mut self.parts[slot])
    }

    /// Notes the fields of `object` that are not `known`, so that a translation would lose them.
    pub fn note_settings(&mut self, object: &Value, known: &[&str]) {
        let fields = object.as_object().into_iter().flatten();
        let others = fields.filter(|(name, value)| !value.is_null() && !known.contains(&&***name));
        self.limits.untranslated.extend(others.map(|(name, _)| name.clone()));
    }
}

impl Part {
    pub fn mark_failed(&mut self) {
        self.has_failed = true;
        self.turn.text.insert_str(0, FAILED);
    }
}
