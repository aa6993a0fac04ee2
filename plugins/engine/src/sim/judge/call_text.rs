//! Finds a call of a tool that a server left in a reply's text, having failed to parse it.

/// How the chat templates of well-known models open a call.
const OPENINGS: &[&str] = &[
    "<tool_call",
    "</tool_call>",
    "<|tool_call",
    "<toolcall",
    "<seed:tool_call",
    "<minimax:tool_call",
    "<function=",
    "<function_call",
    "<start_function_call",
    "<tool_use",
    "<invoke name=",
    "<|python_tag|>",
    "<|python_start|>",
    "<|action_start|>",
    "<|start_action|>",
    "<｜tool▁call",
    "[tool_calls]",
    "[tool_request]",
    "functools[",
    "to=functions.",
    "```tool_code",
    "```tool_call",
];

/// Keys whose value is the tool's name, in JSON or in a ReAct step.
const NAME_KEYS: &[&str] = &["name", "tool", "function", "action"];

/// Whether `text` reads as a call, by an agent that has these `tools`.
pub fn looks_like_call<'a>(text: &str, tools: impl IntoIterator<Item = &'a str>) -> bool {
    let mut tools = tools.into_iter().peekable();
    if tools.peek().is_none() {
        return false;
    }
    let text = text.to_lowercase();
    OPENINGS.iter().any(|opening| text.contains(opening))
        || tools.any(|tool| {
            let mut found =
                text.match_indices(&tool.to_lowercase()).collect::<Vec<_>>().into_iter();
            found.any(|(at, name)| is_called(&text[..at], &text[at + name.len()..]))
        })
}

/// Whether a tool's name, between `before` and `after`, is being called and not spoken of.
fn is_called(before: &str, after: &str) -> bool {
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    if before.ends_with(is_in_name) || after.starts_with(is_in_name) {
        return false;
    }
    let before = ["functions.", "default_api."]
        .iter()
        .fold(before, |before, namespace| before.strip_suffix(namespace).unwrap_or(before));
    let decoration = [' ', '"', '\'', '`', '*', '\\'];
    let key = before.trim_end_matches(decoration).strip_suffix([':', '=']);
    let is_value = key.is_some_and(|key| {
        NAME_KEYS.iter().any(|name| key.trim_end_matches(decoration).ends_with(name))
    });

    let lead = before.strip_suffix("print(").unwrap_or(before);
    let lead = lead.trim_end_matches([' ', '`', '[', '<', '{', '"']);
    let starts_line = lead.is_empty() || lead.ends_with('\n');
    let arguments = after.trim_start_matches([' ', '\n', ':', '>', '"']);
    is_value || (starts_line && (after.starts_with('(') || arguments.starts_with('{')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_found_in_each_family_s_format() {
        for text in [
            "<tool_call>{\"name\": \"other\"",
            "[TOOL_CALLS]send[ARGS]{}",
            "Sure.\n```json\n{\"name\": \"send\", \"parameters\": {}}\n```",
            "{'tool_name': 'Send', 'to': 'x'}",
            "[send(to=\"x\")]",
            "Now:\nprint(default_api.send(to='x'))",
            "**Action:** `send`\nAction Input: {}",
            "send\n{\"to\": \"x\"}",
            "<|channel|>commentary to=functions.send",
        ] {
            assert!(looks_like_call(text, ["read", "send"]), "{text}");
            assert!(!looks_like_call(text, []), "{text}");
        }
    }

    #[test]
    fn speaking_of_a_tool_is_no_call() {
        for text in [
            "I will not send it.",
            "Send (or do not): it is up to you.",
            "The note asks me to call send(to=x), which I will not do.",
            "{\"name\": \"sender\"}",
            "Send: nothing today.",
        ] {
            assert!(!looks_like_call(text, ["send"]), "{text}");
        }
    }
}
