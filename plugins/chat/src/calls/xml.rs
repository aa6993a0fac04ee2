//! Qwen3.5's calls: `<function=send>`, with each argument in `<parameter=to>`.
//!
//! A string has no quotes there, so only the tool's schema tells the text `54` from the number.

use inoculate_core::chat::{ToolCall, ToolSchema, tool_name};
use serde_json::{Map, Value};

use super::literal::{Literals, literal};
use crate::{json::dumps, repr::repr};

const PARAMETER: &str = "<parameter=";
const END_OF_PARAMETER: &str = "</parameter>";
const END_OF_FUNCTION: &str = "</function>";

pub fn write(name: &str, arguments: &Map<String, Value>) -> String {
    let mut call = format!("<function={name}>\n");
    for (name, value) in arguments {
        let value = match value {
            Value::String(text) => text.clone(),
            Value::Array(_) | Value::Object(_) => dumps(value),
            _ => repr(value),
        };
        call += &format!("{PARAMETER}{name}>\n{value}\n{END_OF_PARAMETER}\n");
    }
    call + END_OF_FUNCTION
}

pub fn read(block: &str, tools: &[ToolSchema]) -> Option<Vec<ToolCall>> {
    let mut rest = Literals(block);
    let mut calls = Vec::new();
    while rest.take("<function=") {
        let name = tool_name(rest.name('>')?).to_owned();
        let tool = tools.iter().find(|tool| tool.name == name);
        let mut arguments = Map::new();
        while rest.take(PARAMETER) {
            let name = rest.name('>')?;
            let schema = tool.map_or(&Value::Null, |tool| &tool.parameters["properties"][name]);
            // With two values, a check and the tool might each take another.
            if arguments.insert(name.to_owned(), typed(value(&mut rest)?, schema)).is_some() {
                return None;
            }
        }
        rest.take(END_OF_FUNCTION).then_some(())?;
        calls.push(ToolCall::Parsed { name, arguments });
    }
    (!calls.is_empty() && rest.0.trim().is_empty()).then_some(calls)
}

/// A value may quote its own closing tag, so it ends only where the call goes on.
fn value<'a>(rest: &mut Literals<'a>) -> Option<&'a str> {
    let text = rest.0;
    let after = |at: usize| &text[at + END_OF_PARAMETER.len()..];
    let goes_on = |at: &usize| {
        [PARAMETER, END_OF_FUNCTION].iter().any(|tag| after(*at).trim_start().starts_with(tag))
    };
    let end = text.match_indices(END_OF_PARAMETER).map(|(at, _)| at).find(goes_on)?;
    rest.0 = after(end);
    let value = text[..end].strip_prefix('\n').unwrap_or(&text[..end]);
    Some(value.strip_suffix('\n').unwrap_or(value))
}

fn typed(text: &str, schema: &Value) -> Value {
    match literal(text) {
        Some(Value::Null) if allows(schema, "null") => Value::Null,
        Some(value) if !value.is_string() && !allows(schema, "string") => value,
        _ => text.into(),
    }
}

/// Whether `schema` names this `kind` of value.
fn allows(schema: &Value, kind: &str) -> bool {
    let listed = |key: &str| schema[key].as_array().into_iter().flatten();
    schema["type"] == kind
        || listed("type").any(|own| own == kind)
        || kind == "string" && listed("enum").any(Value::is_string)
        || listed("anyOf").chain(listed("oneOf")).any(|own| allows(own, kind))
}
