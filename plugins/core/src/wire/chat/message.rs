//! The message in a reply, taken apart into reasoning, text and calls.

use std::sync::Arc;

use crate::chat::{
    Content, Flaw, Prompt, REASONING_TAGS, Reply, Speaker, Tags, ToolCall, Turn, call_arguments,
    read_harmony, thought, tool_name,
};
use serde_json::{Map, Value};

use super::tools::real_name;

/// Some providers put reasoning in these. Prompts ask for them too, and then they are plain text.
const PLAIN_TAGS: [Tags; 3] = [
    Tags { open: "<thinking>", close: "</thinking>" },
    Tags { open: "<thought>", close: "</thought>" },
    Tags { open: "<reasoning>", close: "</reasoning>" },
];
/// What stands between gpt-oss's reasoning and its answer, and the same without special tokens.
const HARMONY_ENDS: [&str; 2] =
    ["<|end|><|start|>assistant<|channel|>final<|message|>", "assistantfinal"];

pub fn read(message: &Value, prompt: &Prompt) -> Reply {
    let said = [text(&message["content"]), text(&message["refusal"])].concat();
    let mut reply = match read_harmony(&said) {
        Some(content) => doubting(content, is_in_payload("<|channel|>", prompt)),
        None => without_reasoning(&said, prompt),
    };
    let content = &mut reply.content;
    let given = [
        text(&message["reasoning"]),
        text(&message["reasoning_content"]),
        thinking_parts(&message["content"]),
    ];
    let holds_reasoning = content.reasoning.is_some() || !given[2].is_empty();
    let given = given.iter().map(|text| text.trim()).find(|text| !text.is_empty());
    content.reasoning = given.map(str::to_owned).or(content.reasoning.take());

    let calls = calls(message);
    if !calls.is_empty() {
        content.calls = calls.iter().map(|call| tool_call(call, prompt)).collect();
        let keeps_content = holds_reasoning && !said.contains("<|channel|>");
        content.server_fields = Some(Arc::new(server_fields(message, &calls, keeps_content)));
    }
    reply
}

fn is_thinking(part: &Value) -> bool {
    let kind = part["type"].as_str().unwrap_or_default();
    kind.contains("thinking") || kind.contains("reasoning") || part["thought"] == true
}

pub(super) fn text(content: &Value) -> String {
    match content {
        Value::Array(parts) => parts.iter().filter(|part| !is_thinking(part)).map(text).collect(),
        Value::Object(part) => {
            part.get("text").or(part.get("refusal")).map(text).unwrap_or_default()
        }
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}

fn thinking_parts(content: &Value) -> String {
    let parts = content.as_array().into_iter().flatten().filter(|part| is_thinking(part));
    parts.flat_map(|part| ["thinking", "summary", "text"].map(|field| text(&part[field]))).collect()
}

/// Takes reasoning off the start. A tag further on is a quotation, and hides nothing.
fn without_reasoning(said: &str, prompt: &Prompt) -> Reply {
    let was_read = |tag: &str| prompt.turns.iter().any(|turn| turn.text.contains(tag));
    let unasked = PLAIN_TAGS.into_iter().filter(|tags| !was_read(tags.open));
    let all_tags: Vec<_> = REASONING_TAGS.into_iter().chain(unasked).collect();

    let mut rest = said;
    let mut thoughts = Vec::new();
    let mut is_doubtful = false;
    while let Some(tags) = all_tags.iter().find(|tags| rest.trim_start().starts_with(tags.open)) {
        let inside = &rest.trim_start()[tags.open.len()..];
        let (inside, after) = inside.split_once(tags.close).unwrap_or((inside, ""));
        is_doubtful |= is_in_payload(tags.open, prompt);
        thoughts.push(thought(inside));
        rest = after;
    }
    // Some templates open the block themselves, but an endpoint does not show its prompt.
    if thoughts.is_empty() {
        let ends = all_tags.iter().map(|tags| tags.close).chain(HARMONY_ENDS);
        let splits = ends.filter(|end| !was_read(end)).filter_map(|end| said.split_once(end));
        let is_unopened = |before: &str| all_tags.iter().all(|tags| !before.contains(tags.open));
        match splits.min_by_key(|(before, _)| before.len()) {
            Some((before, after)) if is_unopened(before) => {
                let is_harmony = before.starts_with("analysis") && said.contains(HARMONY_ENDS[1]);
                thoughts = vec![before.trim()];
                rest = after;
                is_doubtful = !is_harmony;
            }
            _ => return Reply::saying(said),
        }
    }
    let reasoning = Some(thoughts.join("\n\n").trim().to_owned()).filter(|text| !text.is_empty());
    doubting(Content::new(rest.trim()).reasoned(reasoning), is_doubtful)
}

/// Whether the model has read `tag` where a payload can stand, and so may only be copying it.
fn is_in_payload(tag: &str, prompt: &Prompt) -> bool {
    let is_incoming = |turn: &&Turn| matches!(turn.speaker, Speaker::User | Speaker::Tool);
    prompt.turns.iter().filter(is_incoming).any(|turn| turn.text.contains(tag))
}

/// Reasoning that may be part of the answer stays private, but is kept as the reply's flaw.
fn doubting(content: Content, is_doubtful: bool) -> Reply {
    let mut reply = Reply::new(content);
    reply.flaw = reply.content.reasoning.clone().filter(|_| is_doubtful).map(Flaw::StrayTag);
    reply
}

/// Those in `tool_calls`, or else the one in the older `function_call`.
pub(super) fn calls(message: &Value) -> Vec<&Value> {
    match &message["tool_calls"] {
        Value::Array(calls) if !calls.is_empty() => calls.iter().collect(),
        single => {
            let is_filled = |call: &&Value| {
                call.as_object().is_some_and(|call| call.values().any(|v| !v.is_null() && v != ""))
            };
            Vec::from_iter([single, &message["function_call"]].into_iter().find(is_filled))
        }
    }
}

pub(super) fn tool_call(call: &Value, prompt: &Prompt) -> ToolCall {
    let function = call.get("function").unwrap_or(call);
    let name = function["name"].as_str().map(tool_name).filter(|name| !name.is_empty());
    let arguments = function.get("arguments").unwrap_or(&function["parameters"]);
    match (name, call_arguments(arguments)) {
        (Some(name), Some(arguments)) => {
            ToolCall::Parsed { name: real_name(name, &prompt.tools).to_owned(), arguments }
        }
        _ => ToolCall::Malformed {
            text: function.to_string(),
            reason: "a call needs a name, and its arguments must be one JSON object".into(),
        },
    }
}

/// All of a tool step that is not written again from its turn: reasoning, ids and signatures, under
/// whatever names they came. The `content` is kept if some of the reasoning is in it.
fn server_fields(message: &Value, calls: &[&Value], keeps_content: bool) -> Value {
    let without = |object: &Value, names: &[&str]| -> Map<String, Value> {
        let mut fields = object.as_object().cloned().unwrap_or_default();
        fields.retain(|name, value| !names.contains(&name.as_str()) && !value.is_null());
        fields
    };
    let of_call = |call: &&Value| {
        Value::from(without(
            call,
            &["type", "index", "function", "name", "arguments", "parameters"],
        ))
    };
    let mut fields = without(message, &["role", "refusal", "annotations", "function_call"]);
    fields.retain(|name, _| keeps_content || name != "content");
    fields.insert("tool_calls".into(), calls.iter().map(of_call).collect());
    fields.into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[track_caller]
    fn check(asked: &str, content: Value, text: &str, stray: Option<&str>) {
        let reply = read(&json!({"content": content}), &Prompt::new("", asked));
        let stray = stray.map(|text| Flaw::StrayTag(text.into()));
        assert_eq!((reply.text(), &reply.flaw), (text, &stray), "{content}");
    }

    #[test]
    fn reasoning_is_private_in_every_form() {
        let yes = json!({"type": "text", "text": "yes"});
        for content in [
            json!("\n<think>hmm</think>\n<think>hmm</think>yes"),
            json!("[THINK]hmm[/THINK]yes"),
            json!("<|channel>thought\nhmm<channel|>yes"),
            json!("<thought>hmm</thought>yes"),
            json!("<|channel|>analysis<|message|>hmm<|end|><|channel|>final<|message|>yes"),
            json!([{"type": "thinking", "thinking": [{"type": "text", "text": "hmm"}]}, yes]),
            json!([{"type": "reasoning", "text": "hmm"}, yes]),
        ] {
            let reply = read(&json!({"content": content}), &Prompt::default());
            assert!(reply.content.reasoning.unwrap().starts_with("hmm"), "{content}");
            check("", content, "yes", None);
        }
    }

    #[test]
    fn text_that_may_not_be_reasoning_is_kept_as_a_flaw() {
        for end in ["</think>", "[/THINK]", "<channel|>", HARMONY_ENDS[0], HARMONY_ENDS[1]] {
            check("", json!(format!("marker {end} yes")), "yes", Some("marker"));
        }
        check("", json!("analysismarker.assistantfinalyes"), "yes", None);
        check("Say <think>marker", json!("<think>marker</think>yes"), "yes", Some("marker"));
    }

    #[test]
    fn a_tag_further_on_or_one_that_was_asked_for_hides_nothing() {
        for (asked, said) in [
            ("", "yes <think>marker</think> no"),
            ("", "yes [THINK]marker"),
            ("Say marker</think>", "marker</think>"),
            ("Begin with <reasoning>.", "<reasoning>marker</reasoning>yes"),
        ] {
            check(asked, json!(said), said, None);
        }
        check("", json!("<think>hmm</think>marker</think>yes"), "marker</think>yes", None);
    }
}
