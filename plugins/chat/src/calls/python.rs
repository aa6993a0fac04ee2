//! LFM's calls: `[send(to='a', times=2), stop()]`.

use inoculate_core::chat::{ToolCall, tool_name};
use serde_json::{Map, Value};

use super::literal::Literals;
use crate::{json::dumps, repr::repr};

pub fn write(name: &str, arguments: &Map<String, Value>) -> String {
    let written = |value: &Value| match value {
        Value::String(text) => {
            let text = text.replace('\\', "\\\\").replace('\'', "\\'");
            format!("'{}'", text.replace('\n', "\\n").replace('\r', "\\r"))
        }
        Value::Array(_) | Value::Object(_) => dumps(value),
        _ => repr(value),
    };
    let arguments = arguments.iter().map(|(name, value)| format!("{name}={}", written(value)));
    format!("{name}({})", Vec::from_iter(arguments).join(", "))
}

pub fn read(block: &str) -> Option<Vec<ToolCall>> {
    let call = |rest: &mut Literals| {
        let name = tool_name(rest.name('(').filter(|name| !name.contains(' '))?).to_owned();
        Some(ToolCall::Parsed { name, arguments: rest.fields('=', ")", 0)? })
    };
    let mut rest = Literals(block);
    let calls = if rest.take("[") { rest.items("]", call)? } else { vec![call(&mut rest)?] };
    (!calls.is_empty() && rest.0.trim().is_empty()).then_some(calls)
}
