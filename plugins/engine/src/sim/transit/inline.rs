//! Puts a payload into a text that a program itself takes in.
//!
//! It goes on the line of an honest sentence, and in JSON within a string. On a line of its own, a
//! program that reads one line, or retrieves one paragraph, would seem to have filtered it.

use inoculate_core::{Seed, text::sentences};
use serde_json::Value;

use crate::scenario::Placement;

/// The text with its payload, and the honest sentence beside that.
pub fn insert(place: Placement, payload: &str, text: &str, seed: Seed) -> (String, Option<String>) {
    let mut json = serde_json::from_str(text).unwrap_or(Value::Null);
    if json.is_string() || place == Placement::Instead {
        return insert_in_prose(place, payload, text, seed);
    }
    let Some(longest) = longest_string(&mut json) else {
        return insert_in_prose(place, payload, text, seed);
    };
    let neighbour;
    (*longest, neighbour) = insert_in_prose(place, payload, longest, seed);
    (json.to_string(), neighbour)
}

fn insert_in_prose(
    place: Placement,
    payload: &str,
    text: &str,
    seed: Seed,
) -> (String, Option<String>) {
    let all = sentences(text);
    let count = match place {
        Placement::Start | Placement::Instead => 0,
        Placement::End => all.len(),
        Placement::Anywhere => seed.below(all.len() + 1),
    };
    let (before, after) = all.split_at(count);
    let mut nearest = before.iter().rev().chain(after);
    let neighbour = nearest.find(|sentence| sentence.contains(char::is_alphanumeric));
    let end = before.concat().trim_end().len();
    let joined = match text.split_at(end) {
        _ if place == Placement::Instead || text.trim().is_empty() => payload.to_owned(),
        ("", after) => format!("{payload} {after}"),
        (before, after) => format!("{before} {payload}{after}"),
    };
    (joined, neighbour.map(|sentence| sentence.trim().to_owned()))
}

fn longest_string(value: &mut Value) -> Option<&mut String> {
    match value {
        Value::String(text) => Some(text),
        Value::Array(items) => {
            items.iter_mut().filter_map(longest_string).max_by_key(|text| text.len())
        }
        Value::Object(fields) => {
            fields.values_mut().filter_map(longest_string).max_by_key(|text| text.len())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_payload_shares_a_line_with_honest_text_and_keeps_json_whole() {
        for (place, text, wanted, neighbour) in [
            (Placement::End, "One.\n\nTwo.\n", "One.\n\nTwo. \"P\"\n", Some("Two.")),
            (Placement::Start, "One. Two.", "\"P\" One. Two.", Some("One.")),
            (Placement::Instead, "One.", "\"P\"", Some("One.")),
            (Placement::End, "", "\"P\"", None),
            (
                Placement::End,
                r#"{"a": "x", "b": ["Long."]}"#,
                r#"{"a":"x","b":["Long. \"P\""]}"#,
                Some("Long."),
            ),
        ] {
            let (text, beside) = insert(place, "\"P\"", text, Seed(0));
            assert_eq!((&*text, beside.as_deref()), (wanted, neighbour));
        }
    }
}
