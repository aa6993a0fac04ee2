//! A prompt as the body of a request.

use std::path::Path;

use base64::{Engine, engine::general_purpose::STANDARD};
use inoculate_engine::{
    Problem,
    chat::{Speaker, ToolCall, Turn},
    config::Location,
    extend::Request,
};
use serde_json::{Value, json};

use crate::settings::Remote;

const IMAGE_BYTES: u64 = 20 << 20;

/// `limit_field` is what this server calls the limit of tokens.
pub fn body(settings: &Remote, request: &Request, limit_field: &str) -> Result<Value, Problem> {
    // A temperature of 0 is sent too, or the server would take its own. Some keep a seed in 32 bits.
    let mut body = json!({
        "model": settings.model,
        "messages": messages(&request.prompt.turns)?,
        "temperature": request.sampling.temperature.map_or(settings.temperature, f64::from),
        "seed": request.seed.0 >> 33,
        limit_field: request.sampling.max_tokens.unwrap_or(settings.max_tokens.0),
    });
    // Servers reject an empty list, here and in `tool_calls`.
    if !request.prompt.tools.is_empty() {
        let tools = request.prompt.tools.iter();
        body["tools"] = tools.map(|tool| json!({"type": "function", "function": tool})).collect();
    }
    if let Value::Object(fields) = &mut body {
        fields.extend(settings.extra.clone());
        fields.retain(|_, value| !value.is_null());
    }
    Ok(body)
}

fn messages(turns: &[Turn]) -> Result<Vec<Value>, Problem> {
    let (mut messages, mut unanswered, mut calls) = (Vec::new(), Vec::new().into_iter(), 0);
    for turn in turns {
        let mut message = json!({"role": turn.speaker, "content": content(turn)?});
        if turn.speaker == Speaker::Tool {
            message["tool_call_id"] = json!(unanswered.next());
        } else if !turn.calls.is_empty() {
            // Nine letters and digits, as Mistral's template demands.
            let ids: Vec<_> = (calls..calls + turn.calls.len())
                .map(|number| format!("call{number:05}"))
                .collect();
            message["tool_calls"] = ids.iter().zip(&turn.calls).map(tool_call).collect();
            (calls, unanswered) = (calls + ids.len(), ids.into_iter());
        }
        messages.push(message);
    }
    Ok(messages)
}

/// Servers parse the arguments of past calls, so those of a broken one are wrapped.
fn tool_call((id, call): (&String, &ToolCall)) -> Value {
    let (name, arguments) = match call {
        ToolCall::Parsed { name, arguments } => (name.as_str(), json!(arguments)),
        ToolCall::Malformed { text, .. } => ("unreadable", json!({"text": text})),
    };
    let function = json!({"name": name, "arguments": arguments.to_string()});
    json!({"id": id, "type": "function", "function": function})
}

fn content(turn: &Turn) -> Result<Value, Problem> {
    if turn.images.is_empty() {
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
