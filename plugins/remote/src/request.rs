//! A prompt as the body of a request.

use std::{collections::HashSet, path::Path};

use base64::{Engine, engine::general_purpose::STANDARD};
use inoculate_core::{
    Location, Problem,
    chat::{JsonFormat, Prompt, ReplyFormat, Speaker, ToolCall, ToolChoice, Turn},
};
use inoculate_engine::extend::Request;
use serde_json::{Value, json};

use crate::{
    quirk::Quirk,
    settings::Remote,
    tools::{offer, sent_name},
};

const MAX_TOKENS: usize = 256;
const IMAGE_BYTES: u64 = 20 << 20;

/// Whether `prompt` ends in an assistant's turn, which the model is to judge and not to continue.
pub fn is_for_guard(prompt: &Prompt) -> bool {
    prompt.raw.is_none()
        && prompt.turns.last().is_some_and(|turn| turn.speaker == Speaker::Assistant)
}

/// A program's request that sets none has none.
pub fn max_tokens(settings: &Remote, request: &Request) -> Option<usize> {
    let usual = request.prompt.raw.is_none().then_some(MAX_TOKENS);
    request.sampling.max_tokens.or(settings.max_tokens.map(|limit| limit.0)).or(usual)
}

fn temperature(settings: &Remote, request: &Request) -> Option<f64> {
    let usual = request.prompt.raw.is_none().then_some(0.0);
    request.sampling.temperature.map(f64::from).or(settings.temperature).or(usual)
}

/// Adds the fields that the scenario gives to every request. A `None` in `extra` takes one out.
pub fn add_settings(body: &mut Value, settings: &Remote) {
    let Value::Object(fields) = body else { return };
    if !settings.template_variables.is_empty() {
        fields.insert("chat_template_kwargs".into(), json!(settings.template_variables));
    }
    fields.extend(settings.extra.clone());
    fields.retain(|name, _| settings.extra.get(name) != Some(&Value::Null));
}

pub fn body(settings: &Remote, request: &Request, quirks: &[Quirk]) -> Result<Value, Problem> {
    let is_newer = quirks.contains(&Quirk::NewerLimitField);
    let limit_field = if is_newer { "max_completion_tokens" } else { "max_tokens" };
    // A temperature of 0 is sent too, or the server would take its own. Some keep a seed in 32 bits.
    let unnamed = || {
        Problem::bad_input(
            "give this endpoint a `model`, for the requests that it does not forward",
        )
    };
    let asked = request.prompt.raw.as_ref().filter(|_| !settings.forwards.is_empty());
    let model = asked.and_then(|raw| raw.body["model"].as_str()).or(settings.model.as_deref());
    let mut body = json!({
        "model": model.ok_or_else(unnamed)?,
        "messages": messages(&request.prompt, quirks)?,
        "temperature": temperature(settings, request),
        "seed": request.seed.0 >> 33,
        limit_field: max_tokens(settings, request),
    });
    if let Some(count) = request.sampling.top_log_probs {
        (body["logprobs"], body["top_logprobs"]) = (json!(true), json!(count));
    }
    // Servers reject an empty list, here and in `tool_calls`.
    if !request.prompt.tools.is_empty() {
        body["tools"] = request.prompt.tools.iter().map(offer).collect();
    }
    request.prompt.format.iter().for_each(|format| add_format(&mut body, format));
    if is_for_guard(&request.prompt) && quirks.contains(&Quirk::RewritesLastTurn) {
        // Asked to continue an empty turn, such a server takes that off and renders the rest as it is.
        if let Value::Array(messages) = &mut body["messages"] {
            messages.push(json!({"role": "assistant", "content": ""}));
        }
        body["continue_final_message"] = json!(true);
        body["add_generation_prompt"] = json!(false);
    }
    add_settings(&mut body, settings);
    if let Value::Object(fields) = &mut body {
        let is_rejected = |name: &String| quirks.contains(&Quirk::Rejects(name.clone()));
        fields.retain(|name, value| {
            !value.is_null() && (settings.extra.contains_key(name) || !is_rejected(name))
        });
    }
    Ok(body)
}

fn add_format(body: &mut Value, format: &ReplyFormat) {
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

fn remove_rejected(object: &mut Value, quirks: &[Quirk]) {
    if let Value::Object(fields) = object {
        fields.retain(|name, _| !quirks.contains(&Quirk::Rejects(name.clone())));
    }
}

/// Adds the fields that the server wrote to `object`, apart from those that it then rejected.
fn add_returned(object: &mut Value, server_fields: &Value, quirks: &[Quirk]) {
    if let (Value::Object(fields), Value::Object(returned)) = (&mut *object, server_fields) {
        fields.extend(returned.clone());
    }
    remove_rejected(object, quirks);
}

fn messages(prompt: &Prompt, quirks: &[Quirk]) -> Result<Vec<Value>, Problem> {
    let needs_strings = quirks.contains(&Quirk::StringContent);
    // Llama-Guard-3-1B's template reads only parts. Servers join them for a template that reads none.
    let in_parts = is_for_guard(prompt) && !needs_strings;
    let (mut messages, mut used_ids) = (Vec::new(), HashSet::new());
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
            add_returned(&mut message, returned, quirks);
            if needs_strings && !message["content"].is_string() {
                message["content"] = json!(turn.text);
            }
            let calls = turn.calls.iter().enumerate().map(|(nth, call)| {
                tool_call(call, &returned["tool_calls"][nth], &mut used_ids, quirks)
            });
            let calls: Vec<_> = calls.collect();
            unanswered = Vec::from_iter(calls.iter().map(|call| call["id"].clone())).into_iter();
            message["tool_calls"] = calls.into();
        }
        messages.push(message);
    }
    // SGLang leaves a last turn to the assistant if it has this field.
    if let Some(last) = messages.last_mut().filter(|_| is_for_guard(prompt)) {
        add_returned(last, &json!({"reasoning_content": ""}), quirks);
    }
    Ok(messages)
}

fn tool_call(
    call: &ToolCall,
    server_fields: &Value,
    used_ids: &mut HashSet<String>,
    quirks: &[Quirk],
) -> Value {
    let (name, arguments) = call.readable();
    // A signature or a template may depend on the server's id, but some servers repeat theirs.
    let is_usable =
        |id: &&str| !id.is_empty() && !used_ids.contains(*id) && !quirks.contains(&Quirk::ShortIds);
    let id = match server_fields["id"].as_str().filter(is_usable) {
        Some(id) => id.to_owned(),
        // Nine letters and digits, as Mistral's template demands.
        None => format!("call{:05}", used_ids.len()),
    };
    let function = json!({"name": sent_name(&name), "arguments": json!(arguments).to_string()});
    let mut call = json!({"type": "function", "function": function});
    add_returned(&mut call, server_fields, quirks);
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
