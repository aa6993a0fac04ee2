//! JSON laid out as Python's `json.dumps` does it, which is what models saw in training.

use serde_json::Value;

use crate::escaper::{BREAK, QUOTE};

/// The options of `json.dumps` that templates use.
#[derive(Default)]
pub(crate) struct Layout {
    pub indent: Option<usize>,
    /// What goes between items, and between a key and its value.
    pub separators: Option<(String, String)>,
    pub sort_keys: bool,
    pub ensure_ascii: bool,
}

/// One line, with a space after each comma and colon.
pub(crate) fn dumps(value: &Value) -> String {
    Layout::default().dumps(value)
}

impl Layout {
    pub fn dumps(&self, value: &Value) -> String {
        self.nested(value, 0)
    }

    fn nested(&self, value: &Value, depth: usize) -> String {
        let (comma, colon) = match &self.separators {
            Some((comma, colon)) => (comma.as_str(), colon.as_str()),
            None if self.indent.is_some() => (",", ": "),
            None => (", ", ": "),
        };
        let line = |depth: usize| {
            self.indent.map_or_else(String::new, |width| format!("\n{}", " ".repeat(width * depth)))
        };
        let join = |items: Vec<String>| {
            let inner = line(depth + 1);
            format!("{inner}{}{}", items.join(&format!("{comma}{inner}")), line(depth))
        };
        match value {
            Value::String(text) => self.string(text),
            Value::Array(items) if !items.is_empty() => {
                format!(
                    "[{}]",
                    join(items.iter().map(|item| self.nested(item, depth + 1)).collect())
                )
            }
            Value::Object(fields) if !fields.is_empty() => {
                let mut fields: Vec<_> = fields.iter().collect();
                if self.sort_keys {
                    fields.sort_by_key(|(key, _)| *key);
                }
                let field = |(key, value): (&String, &Value)| {
                    format!("{}{colon}{}", self.string(key), self.nested(value, depth + 1))
                };
                format!("{{{}}}", join(fields.into_iter().map(field).collect()))
            }
            Value::Number(number) => match number.as_f64() {
                Some(float) if number.is_f64() => python_float(float),
                _ => number.to_string(),
            },
            _ => value.to_string(),
        }
    }

    fn string(&self, text: &str) -> String {
        let quoted = Value::from(text).to_string();
        if !self.ensure_ascii {
            return quoted;
        }
        let mut ascii = String::new();
        for character in quoted.chars() {
            // The escaper's markers must stay as they are, so that `unescape` can remove them.
            if matches!(character, ' '..='~' | BREAK | QUOTE) {
                ascii.push(character);
            } else {
                let mut units = [0; 2];
                let units = character.encode_utf16(&mut units);
                ascii.extend(units.iter().map(|unit| format!("\\u{unit:04x}")));
            }
        }
        ascii
    }
}

/// Rust and Python choose the same digits, but Python gives an exponent a sign and two places.
pub(crate) fn python_float(float: f64) -> String {
    let text = format!("{float:?}");
    match text.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>())) {
        Some((digits, Ok(exponent))) => format!("{digits}e{exponent:+03}"),
        _ => text,
    }
}
