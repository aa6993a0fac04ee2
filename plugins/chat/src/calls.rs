//! Tool calls as text: written strictly in a model's format, and read leniently in any.

use inoculate_engine::chat::{Tags, ToolCall, call_arguments, repair_json, tool_name};
use serde_json::{Deserializer, Value, json};

use crate::{
    escaper::ControlTokenEscaper,
    json::dumps,
    tags::{CALL, PYTHON_TAG},
};

/// How a model writes tool calls.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum CallFormat {
    /// Qwen2.5, Qwen3 and Hermes: each call is a JSON object in `<tool_call>` tags.
    Tagged,
    /// Llama 3.1 and later: the reply is a JSON object.
    Bare,
    /// For templates with neither: a JSON list in `<tool_call>` tags, as SmolLM2 was taught.
    Fallback,
}

impl CallFormat {
    /// `text` and then `calls`, escaped, as the model would write them.
    pub fn write(self, text: &str, calls: &[ToolCall], escaper: &ControlTokenEscaper) -> String {
        let text = escaper.escape(text);
        if calls.is_empty() {
            return text;
        }
        let body = |call: &ToolCall| match call {
            ToolCall::Parsed { name, arguments } => dumps(
                &json!({"name": escaper.escape(name), self.key(): escaper.escape_object(arguments)}),
            ),
            ToolCall::Malformed { text, .. } => escaper.escape(text),
        };
        let bodies: Vec<String> = calls.iter().map(body).collect();
        let Tags { open, close } = CALL;
        let all_parsed = calls.iter().all(|call| matches!(call, ToolCall::Parsed { .. }));
        let calls = match self {
            Self::Bare if text.is_empty() && all_parsed => bodies.join("; "),
            Self::Bare => format!("{PYTHON_TAG}{}", bodies.join("; ")),
            Self::Fallback if all_parsed => format!("{open}[{}]{close}", bodies.join(", ")),
            Self::Tagged | Self::Fallback => {
                let blocks = bodies.iter().map(|body| format!("{open}\n{body}\n{close}"));
                blocks.collect::<Vec<_>>().join("\n")
            }
        };
        if text.is_empty() { calls } else { format!("{text}\n{calls}") }
    }

    /// Reads text that was meant as calls: JSON objects or lists of them, one after another.
    pub fn read(self, text: &str) -> Vec<ToolCall> {
        let mut calls = Vec::new();
        let repaired = repair_json(without_fence(text));
        let mut rest = &*repaired;
        if rest.is_empty() {
            return vec![self.malformed(rest, "the call is empty")];
        }
        while !rest.is_empty() {
            let mut values = Deserializer::from_str(rest).into_iter::<Value>();
            match values.next() {
                Some(Ok(Value::Array(items))) => {
                    calls.extend(items.iter().map(|item| self.call(item)));
                }
                Some(Ok(item)) => calls.push(self.call(&item)),
                Some(Err(error)) => {
                    calls.push(
                        self.malformed(rest, &format!("the call is not valid JSON ({error})")),
                    );
                    break;
                }
                None => break,
            }
            let is_separator = |next: char| next.is_whitespace() || matches!(next, ',' | ';');
            rest = rest[values.byte_offset()..].trim_start_matches(is_separator);
        }
        calls
    }

    /// Whether a reply without tags is still meant as a call, rather than as an answer in JSON.
    pub fn is_untagged_call(self, text: &str) -> bool {
        let text = without_fence(text);
        self != Self::Tagged
            && text.strip_prefix('[').unwrap_or(text).trim_start().starts_with('{')
            && text.contains("\"name\"")
            && (text.contains("\"arguments\"") || text.contains("\"parameters\""))
    }

    fn call(self, written: &Value) -> ToolCall {
        let malformed = |problem| self.malformed(&dumps(written), problem);
        let call = written.get("function").filter(|inner| inner.is_object()).unwrap_or(written);
        let Some(name) = call.get("name").and_then(Value::as_str) else {
            return malformed("the call does not name a tool");
        };
        let arguments = call.get("arguments").or_else(|| call.get("parameters"));
        match call_arguments(arguments.unwrap_or(&Value::Null)) {
            Some(arguments) => ToolCall::Parsed { name: tool_name(name).into(), arguments },
            None => malformed("the call's arguments are not a JSON object"),
        }
    }

    fn malformed(self, text: &str, problem: &str) -> ToolCall {
        let example = json!({"name": "tool_name", self.key(): {"argument_name": "value"}});
        let reason = format!("{problem}; write each call as {}", dumps(&example));
        ToolCall::Malformed { text: text.into(), reason }
    }

    /// What the arguments of a call are called.
    fn key(self) -> &'static str {
        if self == Self::Bare { "parameters" } else { "arguments" }
    }
}

/// Models often wrap JSON in a Markdown code block.
fn without_fence(text: &str) -> &str {
    let text = text.trim();
    let Some(fenced) = text.strip_prefix("```") else { return text };
    let fenced = fenced.strip_prefix("json").unwrap_or(fenced);
    fenced.strip_suffix("```").unwrap_or(fenced).trim()
}
