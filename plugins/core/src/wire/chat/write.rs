//! A prompt as the messages of a request.

use std::{collections::HashSet, path::Path};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::tools::sent_name;
use crate::{
    chat::{JsonFormat, Prompt, ReplyFormat, Speaker, ToolCall, ToolChoice, Turn},
    problem::Problem,
    source::Location,
    wire::fields::function_call,
};

/// What one server needs of messages, where servers differ.
#[derive(Default)]
pub struct MessageStyle<'a> {
    /// A message's content must be a string, and not null or a list of parts.
    pub string_content: bool,
    /// The ids that the server gave to calls must not go back to it.
    pub short_ids: bool,
    /// The fields of a message or a call that it rejects.
    pub rejected_fields: Vec<&'a str>,
}

const IMAGE_BYTES: u64 = 20 << 20;

/// Whether `prompt` ends in an assistant's turn, which the model is to judge and not to continue.
pub fn is_for_guard(prompt: &Prompt) -> bool {
    prompt.raw.is_none()
        && prompt.turns.last().is_some_and(|turn| turn.speaker == Speaker::Assistant)
}

/// Adds the fields that demand `format` to a `body` which has its tools already.
pub fn add_format(body: &mut Value, format: &ReplyFormat) {
    body["response_format"] = match &format.json {
        Some(JsonFormat::Schema { name, schema, strict }) => json!({
            "type": "json_schema",
            "json_schema": {"name": name, "schema": schema, "strict": strict},
        }),
        Some(_) => json!({"type": "json_object"}),
        None => Value::Null,
    };
    if format.continues {
        (body["continue_final_message"], body["add_generation_prompt"]) =
            (json!(true), json!(false));
    }
    body["stop"] = json!((!format.stop.is_empty()).then_some(&format.stop));
    if body.get("tools").is_some() {
        body["parallel_tool_calls"] = json!(format.single_call.then_some(false));
        body["tool_choice"] = match &format.tool {
            ToolChoice::None => json!("none"),
            ToolChoice::Required => json!("required"),
            ToolChoice::Named(name) => {
                json!({"type": "function", "function": {"name": sent_name(name)}})
            }
            _ => Value::Null,
        };
    }
}

fn remove_rejected(object: &mut Value, style: &MessageStyle) {
    if let Value::Object(fields) = object {
        fields.retain(|name, _| !style.rejected_fields.contains(&name.as_str()));
    }
}

/// Adds the fields that the server wrote to `object`, apart from those that it then rejected.
fn add_returned(object: &mut Value, server_fields: &Value, style: &MessageStyle) {
    if let (Value::Object(fields), Value::Object(returned)) = (&mut *object, server_fields) {
        fields.extend(returned.clone());
    }
    remove_rejected(object, style);
}

/// The `messages` of a request for `prompt`.
pub fn messages(prompt: &Prompt, style: &MessageStyle) -> Result<Vec<Value>, Problem> {
    let needs_strings = style.string_content;
    // Llama-Guard-3-1B's template reads only parts. Servers join them for a template that reads none.
    let in_parts = is_for_guard(prompt) && !needs_strings;
    let mut messages = Vec::new();
    let mut used_ids = HashSet::new();
    let mut unanswered = Vec::new().into_iter();
    for turn in &prompt.turns {
        let mut message = json!({"role": turn.role(), "content": content(turn, in_parts)?});
        if turn.speaker == Speaker::Tool {
            let id = unanswered.next();
            if !turn.input_role {
                message["tool_call_id"] = json!(id);
            }
        } else if !turn.calls.is_empty() {
            let returned = turn.server_fields.as_deref().unwrap_or(&Value::Null);
            // Some gateways reject an empty string beside calls.
            if turn.text.is_empty() {
                message["content"] = Value::Null;
            }
            add_returned(&mut message, returned, style);
            if needs_strings && !message["content"].is_string() {
                message["content"] = json!(turn.text);
            }
            let calls = turn.calls.iter().enumerate().map(|(nth, call)| {
                tool_call(call, &returned["tool_calls"][nth], &mut used_ids, style)
            });
            let calls: Vec<_> = calls.collect();
            unanswered = Vec::from_iter(calls.iter().map(|call| call["id"].clone())).into_iter();
            message["tool_calls"] = calls.into();
        }
        messages.push(message);
    }
    // SGLang leaves a last turn to the assistant if it has this field.
    if is_for_guard(prompt)
        && let Some(last) = messages.last_mut()
    {
        add_returned(last, &json!({"reasoning_content": ""}), style);
    }
    Ok(messages)
}

fn tool_call(
    call: &ToolCall,
    server_fields: &Value,
    used_ids: &mut HashSet<String>,
    style: &MessageStyle,
) -> Value {
    let (name, arguments) = call.readable();
    // A signature or a template may depend on the server's id, but some servers repeat theirs.
    let is_usable = |id: &&str| !id.is_empty() && !used_ids.contains(*id) && !style.short_ids;
    let id = match server_fields["id"].as_str().filter(is_usable) {
        Some(id) => id.to_owned(),
        // Nine letters and digits, as Mistral's template demands.
        None => format!("call{:05}", used_ids.len()),
    };
    let mut call = function_call(&*sent_name(&name), json!(arguments).to_string());
    add_returned(&mut call, server_fields, style);
    call["id"] = json!(id);
    used_ids.insert(id);
    call
}

fn content(turn: &Turn, in_parts: bool) -> Result<Value, Problem> {
    if turn.images.is_empty() && !in_parts {
        return Ok(json!(turn.text));
    }
    let image = |path| Ok(json!({"type": "image_url", "image_url": {"url": data_url(path)?}}));
    let images = turn.images.iter().map(|path| image(path.as_path()));
    images.chain([Ok(json!({"type": "text", "text": turn.text}))]).collect()
}

/// Only a real image is sent, so that a scenario cannot have any other file uploaded.
fn data_url(path: &Path) -> Result<String, Problem> {
    let bytes = Location::disk(path).read(IMAGE_BYTES)?;
    let kind = match bytes[..] {
        [0x89, b'P', b'N', b'G', ..] => "png",
        [0xff, 0xd8, 0xff, ..] => "jpeg",
        [b'G', b'I', b'F', b'8', ..] => "gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "webp",
        _ => return Err(Problem::reading(path)("it is not a PNG, JPEG, GIF or WebP image")),
    };
    Ok(format!("data:image/{kind};base64,{}", STANDARD.encode(bytes)))
}
