//! Values as Python's `repr` writes them, which is what a template gets by printing a dictionary.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use crate::{
    escaper::{BREAK, QUOTE},
    json::python_float,
};

pub(crate) fn repr(value: &Value) -> String {
    match value {
        Value::Null => "None".into(),
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        Value::Number(number) => match number.as_f64() {
            Some(float) if number.is_f64() => python_float(float),
            _ => number.to_string(),
        },
        Value::String(text) => quoted(text),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(repr)).join(", ")),
        Value::Object(fields) => {
            let fields =
                fields.iter().map(|(key, value)| format!("{}: {}", quoted(key), repr(value)));
            format!("{{{}}}", Vec::from_iter(fields).join(", "))
        }
    }
}

fn quoted(text: &str) -> String {
    // The escaper's breaks stay as they are, and what it quoted is unprintable.
    static ESCAPED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(r"{QUOTE}[01]|[\\'\p{{C}}\p{{Z}}--[ {BREAK}]]"))
            .expect("a fixed pattern")
    });
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    let escape = |found: &Captures| match found[0].chars().next().unwrap_or_default() {
        '\'' if quote == '"' => "'".into(),
        known @ ('\\' | '\'' | '\n' | '\r' | '\t') => known.escape_default().to_string(),
        QUOTE if found[0].ends_with('0') => format!("\\u{:04x}", u32::from(BREAK)),
        other => match u32::from(other) {
            code @ ..=0xff => format!("\\x{code:02x}"),
            code @ ..=0xffff => format!("\\u{code:04x}"),
            code => format!("\\U{code:08x}"),
        },
    };
    format!("{quote}{}{quote}", ESCAPED.replace_all(text, escape))
}
