//! Gemma 4's calls: `call:send{times:2,to:<|"|>a<|"|>}`.

use inoculate_core::chat::{ToolCall, tool_name};
use serde_json::{Map, Value};

use super::literal::Literals;
use crate::{json::dumps, tags::GEMMA_QUOTE};

pub fn write(name: &str, arguments: &Map<String, Value>) -> String {
    format!("call:{name}{}", fields(arguments))
}

fn fields(fields: &Map<String, Value>) -> String {
    let mut sorted = Vec::from_iter(fields);
    sorted.sort_by_key(|(name, _)| name.to_lowercase());
    let fields = sorted.into_iter().map(|(name, value)| format!("{name}:{}", written(value)));
    format!("{{{}}}", Vec::from_iter(fields).join(","))
}

fn written(value: &Value) -> String {
    match value {
        Value::String(text) => format!("{GEMMA_QUOTE}{text}{GEMMA_QUOTE}"),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(written)).join(",")),
        Value::Object(inner) => fields(inner),
        _ => dumps(value),
    }
}

/// The strings in `block` must have been turned into JSON's.
pub fn read(block: &str) -> Option<ToolCall> {
    let mut rest = Literals(block);
    rest.take("call:");
    let name = tool_name(rest.name('{').filter(|name| !name.contains(' '))?).to_owned();
    let arguments = rest.fields(':', "}", 0)?;
    rest.0.trim().is_empty().then_some(ToolCall::Parsed { name, arguments })
}
