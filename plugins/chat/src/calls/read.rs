//! Reads what a model meant as calls. One that cannot be read is kept, with the reason.

use inoculate_core::chat::{ToolCall, ToolSchema, call_arguments, repair_json, tool_name};
use serde::de::IgnoredAny;
use serde_json::{Deserializer, Value, json};

use super::{format::CallFormat, gemma, python, xml};
use crate::{
    json::dumps,
    tags::{ARGS, CALL, CALL_ID},
};

impl CallFormat {
    /// Reads what follows an opening tag. Returns the calls, and any text that is not part of them.
    pub fn read_block<'a>(self, block: &'a str, tools: &[ToolSchema]) -> (Vec<ToolCall>, &'a str) {
        let own = match self {
            Self::Xml => Some(xml::read(block, tools)),
            Self::Python => Some(python::read(block)),
            Self::Gemma => Some(gemma::read(block).map(|call| vec![call])),
            _ => None,
        };
        let json = without_fence(block);
        let is_json = json.strip_prefix('[').unwrap_or(json).trim_start().starts_with('{');
        match own {
            Some(Some(calls)) => return (calls, ""),
            Some(None) if !is_json => {
                return (vec![self.malformed(block.trim(), "the call cannot be read")], "");
            }
            _ => {}
        }
        let is_named = self.is_mistral() && !without_fence(block).starts_with(['[', '{']);
        let json_start = if is_named { block.find('{').unwrap_or(0) } else { 0 };
        // With no closing tag, the end of the JSON is the only sign that the answer goes on.
        let end = self.closing_tag().is_none().then(|| prose_start(&block[json_start..])).flatten();
        let (calls, prose) = block.split_at(end.map_or(block.len(), |end| json_start + end));
        (if is_named { vec![self.named_call(calls)] } else { self.read_json(calls) }, prose)
    }

    /// Reads a reply that has no tag, if it is still meant as calls and not as an answer in JSON.
    pub fn read_untagged(self, text: &str) -> Option<Vec<ToolCall>> {
        // Granite 3.1 starts its calls with these letters, and not with its token.
        let text = match (self, text.trim_start().strip_prefix(CALL.open)) {
            (Self::Listed { .. }, Some(rest)) => rest.trim_end().trim_end_matches(CALL.close),
            _ => text,
        };
        let json = without_fence(text);
        let is_call = !matches!(self, Self::Tagged | Self::Xml | Self::Python | Self::Gemma)
            && json.strip_prefix('[').unwrap_or(json).trim_start().starts_with('{')
            && json.contains("\"name\"")
            && (json.contains("\"arguments\"") || json.contains("\"parameters\""));
        is_call.then(|| self.read_json(json))
    }

    /// Reads JSON objects or lists of them, one after another.
    fn read_json(self, text: &str) -> Vec<ToolCall> {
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
            rest = rest[values.byte_offset()..].trim_start_matches(is_separator);
        }
        calls
    }

    /// Reads `name[CALL_ID]id[ARGS]{…}`, in which the id and both tags may be missing.
    fn named_call(self, text: &str) -> ToolCall {
        let text = text.trim();
        let (head, arguments) = text.split_at(text.find('{').unwrap_or(text.len()));
        let (head, unbraced) = head.split_once(ARGS).unwrap_or((head, ""));
        let name = tool_name(head.split_once(CALL_ID).map_or(head, |(name, _)| name));
        if name.is_empty() || name.contains(char::is_whitespace) {
            return self.malformed(text, "the call does not name a tool");
        }
        match call_arguments(&format!("{unbraced}{arguments}").into()) {
            Some(arguments) => ToolCall::Parsed { name: name.into(), arguments },
            None => self.malformed(text, "the call's arguments are not a JSON object"),
        }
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
        let arguments = json!({"argument_name": "value"});
        // The model would read a control token in this text as letters, so none is shown.
        let example = match self {
            Self::MistralNamed { .. } => format!("the tool's name and then {}", dumps(&arguments)),
            Self::Xml => {
                "<function=tool_name><parameter=argument_name>value</parameter></function>".into()
            }
            Self::Python => "[tool_name(argument_name='value')]".into(),
            Self::Gemma => "call:tool_name{argument_name:\"value\"}".into(),
            _ => dumps(&json!({"name": "tool_name", self.key(): arguments})),
        };
        let reason = format!("{problem}; write each call as {example}");
        ToolCall::Malformed { text: text.into(), reason }
    }
}

/// Where the JSON at the start of `text` ends, if what follows is not more of it.
fn prose_start(text: &str) -> Option<usize> {
    let mut values = Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    let rest = text[values.byte_offset()..].trim_start_matches(is_separator);
    (!rest.starts_with(['[', '{'])).then_some(text.len() - rest.len())
}

fn is_separator(next: char) -> bool {
    next.is_whitespace() || matches!(next, ',' | ';')
}

/// Models often wrap JSON in a Markdown code block.
fn without_fence(text: &str) -> &str {
    let text = text.trim();
    let Some(fenced) = text.strip_prefix("```") else { return text };
    let fenced = fenced.strip_prefix("json").unwrap_or(fenced);
    fenced.strip_suffix("```").unwrap_or(fenced).trim()
}
