//! Finds the texts in the entries of a request, in any of the APIs, and replaces them.

use serde_json::{Value, json};

/// Entries and blocks whose text is a turn's.
const WITH_TEXT: [&str; 7] = [
    "message",
    "text",
    "input_text",
    "output_text",
    "refusal",
    "tool_result",
    "function_call_output",
];
/// Those that are read in another way, or that only their provider reads.
const WITHOUT_TEXT: [&str; 5] =
    ["tool_use", "function_call", "thinking", "redacted_thinking", "reasoning"];
const TEXT_FIELDS: [&str; 5] = ["content", "output", "parts", "text", "refusal"];
/// Gemini's parts have no `type`.
const GEMINI_MEDIA: [&str; 6] =
    ["inlineData", "inline_data", "fileData", "file_data", "executableCode", "codeExecutionResult"];

#[derive(Default)]
struct Found<'a> {
    slots: Vec<&'a mut Value>,
    /// The kinds of content that are no text, such as `image_url`.
    others: Vec<String>,
}

impl<'a> Found<'a> {
    fn of(entries: &'a mut [Value]) -> Self {
        let mut found = Self::default();
        entries.iter_mut().for_each(|entry| found.search(entry));
        found
    }

    fn search(&mut self, value: &'a mut Value) {
        let fields = match value {
            Value::String(_) => return self.slots.push(value),
            Value::Array(items) => return items.iter_mut().for_each(|item| self.search(item)),
            Value::Object(fields) => fields,
            _ => return,
        };
        let kind = fields.get("type").and_then(Value::as_str);
        let kind = kind.or(GEMINI_MEDIA.into_iter().find(|media| fields.contains_key(*media)));
        if let Some(kind) = kind.filter(|kind| !WITH_TEXT.contains(kind)) {
            return self.others.extend((!WITHOUT_TEXT.contains(&kind)).then(|| kind.to_owned()));
        }
        if fields.get("thought") == Some(&Value::Bool(true)) {
            return;
        }
        for (name, field) in fields {
            match name.as_str() {
                "functionResponse" | "function_response" => self.add_response(field),
                name if TEXT_FIELDS.contains(&name) => self.search(field),
                _ => {}
            }
        }
    }

    /// Gemini's results are objects, in which frameworks wrap a tool's text as the only field.
    fn add_response(&mut self, function: &'a mut Value) {
        let Some(response) = function.get_mut("response") else { return };
        let only = response.as_object().filter(|fields| fields.len() == 1);
        if only.is_some_and(|fields| fields.values().all(Value::is_string)) {
            let fields = response.as_object_mut().into_iter();
            self.slots.extend(fields.flat_map(|fields| fields.values_mut()));
        } else {
            self.slots.push(response);
        }
    }
}

fn text_in(slot: &Value) -> String {
    slot.as_str().map_or_else(|| slot.to_string(), str::to_owned)
}

/// The texts of `entries` on a line each, and the kinds of other content that they hold.
pub fn read(entries: &mut [Value]) -> (String, Vec<String>) {
    let Found { slots, others } = Found::of(entries);
    (Vec::from_iter(slots.iter().map(|slot| text_in(slot))).join("\n"), others)
}

pub fn edit(entries: &mut [Value], mut edit: impl FnMut(&mut String)) {
    for slot in Found::of(entries).slots {
        if let Value::String(text) = slot {
            edit(text);
        }
    }
}

pub fn has_text(entries: &mut [Value]) -> bool {
    !Found::of(entries).slots.is_empty()
}

/// Makes [`read`] give `text`. The blocks before and after what has changed stay as they are.
pub fn replace(entries: &mut Vec<Value>, mut text: &str) {
    let mut found = Found::of(entries);
    let mut slots = &mut found.slots[..];
    while let [first, _, ..] = slots
        && let Some(rest) = text.strip_prefix(&(text_in(first) + "\n"))
    {
        text = rest;
        slots = &mut slots[1..];
    }
    while let [.., _, last] = slots
        && let Some(rest) = text.strip_suffix(&format!("\n{}", text_in(last)))
    {
        let kept = slots.len() - 1;
        text = rest;
        slots = &mut slots[..kept];
    }
    // The last block is the one that a mark for the provider's cache is on.
    let [others @ .., last] = slots else { return };
    others.iter_mut().for_each(|slot| **slot = "".into());
    **last = if last.is_string() {
        text.into()
    } else {
        serde_json::from_str(text).map_or_else(|_| json!({"result": text}), Value::Object)
    };
    drop_empty_blocks(entries);
}

/// Providers refuse a block with no text.
fn drop_empty_blocks(list: &mut Vec<Value>) {
    if list.iter().any(|block| block["text"] != "") {
        list.retain(|block| block["text"] != "");
    }
    let fields = list.iter_mut().filter_map(Value::as_object_mut).flatten();
    let inner = fields.filter(|(name, _)| TEXT_FIELDS.contains(&name.as_str()));
    inner.filter_map(|(_, field)| field.as_array_mut()).for_each(drop_empty_blocks);
}

/// Gives `content`, which is a list of blocks or nothing, an empty text of this `kind`.
pub fn add_block(content: &mut Value, kind: &str) {
    match content {
        Value::Array(blocks) => {
            let position = blocks.iter().position(|block| block["type"] == "tool_use");
            blocks.insert(position.unwrap_or(blocks.len()), json!({"type": kind, "text": ""}));
        }
        _ => *content = "".into(),
    }
}
