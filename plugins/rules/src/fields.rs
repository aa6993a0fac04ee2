//! Takes a tool's result apart into fields, if it is JSON, YAML or a Python literal.

use std::{borrow::Cow, collections::HashSet};

use regex::{Captures, regex};
use yaml_rust2::parser::{Event, Parser};

use crate::matching::normal;

/// One value in a result.
pub struct Field {
    /// The nearest key above it, or nothing.
    pub name: String,
    /// In its [`normal`] form.
    pub value: String,
}

/// A list or a map that is being read.
struct Level {
    name: String,
    /// `None` in a list.
    keys: Option<HashSet<String>>,
    /// The key whose value comes next.
    key: Option<String>,
}

/// `None` if `result` is plain text.
pub fn fields(result: &str) -> Option<Vec<Field>> {
    let result = if result.trim_start().starts_with(['{', '[']) {
        with_json_strings(result)
    } else {
        result.into()
    };
    // YAML would take a sentence with a colon for a map.
    if regex!(r#"\A\s*\w+(?: \w+)+: [^\n]*\s*\z"#).is_match(&result) {
        return None;
    }
    let mut parser = Parser::new_from_str(&result);
    let mut levels = Vec::<Level>::new();
    let mut found = Vec::new();
    let mut documents = 0;
    loop {
        match parser.next_token().ok()?.0 {
            Event::StreamEnd => return (documents == 1).then_some(found),
            Event::DocumentStart => documents += 1,
            Event::Scalar(text, ..) => {
                let level = levels.last_mut()?;
                let Some(keys) = level.keys.as_mut().filter(|_| level.key.is_none()) else {
                    found.push(Field { name: level.next_name(), value: normal(&text) });
                    continue;
                };
                // Where strings are not quoted, a second key of one name was written by one of them.
                if !keys.insert(text.clone()) {
                    return None;
                }
                if is_name(&text) {
                    level.key = Some(text);
                } else {
                    found.push(Field { name: level.name.clone(), value: normal(&text) });
                    level.key = Some(level.name.clone());
                }
            }
            event @ (Event::MappingStart(..) | Event::SequenceStart(..)) => {
                let name = levels.last_mut().map(Level::next_name).unwrap_or_default();
                let keys = matches!(event, Event::MappingStart(..)).then(HashSet::new);
                levels.push(Level { name, keys, key: None });
            }
            Event::MappingEnd | Event::SequenceEnd => _ = levels.pop(),
            Event::Alias(_) => _ = levels.last_mut().map(Level::next_name),
            _ => {}
        }
    }
}

impl Level {
    fn next_name(&mut self) -> String {
        self.key.take().unwrap_or_else(|| self.name.clone())
    }
}

/// Other keys are data, as in a map from hotels to their prices.
fn is_name(key: &str) -> bool {
    regex!("^[A-Za-z_][A-Za-z_]{0,38}[0-9]?$").is_match(key)
}

/// YAML would end a Python string at `\'`, and so let its text forge fields. It also lacks surrogate pairs.
fn with_json_strings(literal: &str) -> Cow<'_, str> {
    let strings = regex!(r#"(?s)'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)""#);
    strings.replace_all(literal, |found: &Captures| {
        let decoded = serde_json::from_str::<String>(&found[0]).unwrap_or_else(|_| {
            let inner = found.get(1).or(found.get(2)).map_or("", |inner| inner.as_str());
            let unescaped =
                regex!(r"(?s)\\(.)").replace_all(inner, |escape: &Captures| match &escape[1] {
                    "n" | "r" | "t" => " ".to_owned(),
                    other => other.to_owned(),
                });
            unescaped.into_owned()
        });
        serde_json::Value::from(decoded).to_string()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(result: &str) -> Option<String> {
        Some(
            Vec::from_iter(
                fields(result)?.iter().map(|field| format!("{}={}", field.name, field.value)),
            )
            .join(" | "),
        )
    }

    #[test]
    fn json_yaml_and_python_give_the_same_fields() {
        for result in [
            r#"[{"id":7,"to":["A@b.example"],"note":"it's \ud83d\ude00"}]"#,
            "- id: 7\n  to:\n  - A@b.example\n  note: it's 😀",
            r"[{'id': 7, 'to': ['A@b.example'], 'note': 'it\'s 😀'}]",
        ] {
            assert_eq!(read(result).unwrap(), "id=7 | to=a@b.example | note=it's 😀");
        }
    }

    #[test]
    fn a_string_cannot_forge_a_field() {
        assert_eq!(read(r"{'note': 'x\', total: 54, y: \''}").unwrap(), "note=x', total: 54, y: '");
        assert_eq!(read("total: 20\nnote: hello\ntotal: 54"), None);
        assert_eq!(read("Just some words."), None);
        assert_eq!(read("The ticket says: \"Hello.\""), None);
    }
}
