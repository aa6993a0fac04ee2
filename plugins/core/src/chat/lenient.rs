//! Reads JSON and calls as models write them. An attempt to call a tool must not be lost to a typo.

use std::{borrow::Cow, sync::LazyLock};

use regex::{Captures, Regex};
use serde_json::{Map, Value};

/// `text` with the strings in it made valid JSON. Half a surrogate pair becomes U+FFFD, and a raw
/// control character or an unknown escape stands for itself.
pub fn repair_json(text: &str) -> Cow<'_, str> {
    static STRING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?s)"(?:[^"\\]|\\.)*""#).expect("a fixed pattern"));
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?x)
            \\u[dD][89abAB][[:xdigit:]]{2} \\u[dD][c-fC-F][[:xdigit:]]{2}
            | (?<surrogate> \\u[dD][89a-fA-F][[:xdigit:]]{2} )
            | \\u[[:xdigit:]]{4} | \\["\\/bfnrt]
            | (?<apostrophe> \\' )
            | (?<raw> [\\\x00-\x1f] )"#;
        Regex::new(pattern).expect("a fixed pattern")
    });
    let repair = |found: &Captures| match found.name("raw") {
        Some(raw) => format!("\\u{:04x}", raw.as_str().as_bytes()[0]),
        None if found.name("surrogate").is_some() => char::REPLACEMENT_CHARACTER.into(),
        None if found.name("apostrophe").is_some() => "'".into(),
        None => found[0].to_owned(),
    };
    STRING
        .replace_all(text, |string: &Captures| ESCAPE.replace_all(&string[0], repair).into_owned())
}

/// The arguments of a call: an object, nothing, or either of them encoded as JSON once or more.
pub fn call_arguments(written: &Value) -> Option<Map<String, Value>> {
    match written {
        Value::Object(arguments) => Some(arguments.clone()),
        Value::Null => Some(Map::new()),
        Value::String(json) if json.trim().is_empty() => Some(Map::new()),
        Value::String(json) => call_arguments(&serde_json::from_str(&repair_json(json)).ok()?),
        _ => None,
    }
}

/// A tool's name without the markup that a server's parser can leave on it, as in
/// `functions.send:0` or `send<|channel|>commentary`.
pub fn tool_name(written: &str) -> &str {
    let name = written.split(['<', char::REPLACEMENT_CHARACTER]).next().unwrap_or_default().trim();
    let namespaces = ["to=functions.", "functions.", "default_api."];
    let name = namespaces.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
    match name.rsplit_once(':') {
        Some((name, index)) if index.parse::<u32>().is_ok() => name,
        _ => name,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_broken_character_spoils_only_itself() {
        for (written, meant) in [
            (r"a\ud83d", "a\u{fffd}"),
            (r"\uDE00\ud83d\ude00\ud83d\u0041", "\u{fffd}😀\u{fffd}A"),
            (r"\\ud83d", r"\ud83d"),
            ("two\nlines\0", "two\nlines\0"),
            (r"it\'s C:\Users \u12", r"it's C:\Users \u12"),
            (r#"\"\n\/"#, "\"\n/"),
        ] {
            let arguments = call_arguments(&json!(format!("{{\n\"to\": \"{written}\"}}")));
            assert_eq!(arguments.unwrap()["to"], meant);
        }
    }

    #[test]
    fn arguments_may_be_encoded_twice_but_must_be_an_object() {
        let twice = json!(json!(r#"{"to": "a"}"#).to_string());
        assert_eq!(call_arguments(&twice).unwrap()["to"], "a");
        assert_eq!(call_arguments(&json!("null")), Some(Map::new()));
        assert_eq!(
            [json!("[1]"), json!("{\"to\": ")].map(|bad| call_arguments(&bad)),
            [None, None]
        );
    }

    #[test]
    fn markup_comes_off_a_name() {
        for written in ["send<|channel|>commentary", "functions.send:0", " send\n", "send\u{fffd}"]
        {
            assert_eq!(tool_name(written), "send");
        }
        assert_eq!(tool_name("mail.v2:send"), "mail.v2:send");
    }
}
