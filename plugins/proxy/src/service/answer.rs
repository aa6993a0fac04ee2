//! Reads a service's reply: JSON, server-sent events, JSON lines or plain text.

use indexmap::IndexMap;
use inoculate_config::Vars;
use inoculate_core::text::plain;
use inoculate_process::excerpt;
use serde_json::Value;

use super::settings::Settings;

pub struct Answer {
    pub text: String,
    /// The values that `keep` names, as far as the reply has them.
    pub kept: IndexMap<String, Value>,
}

/// The error says what the service did wrong.
pub fn read(settings: &Settings, content_type: &str, body: &str) -> Result<Answer, String> {
    let events = events(content_type, body)?;
    if let Some(error) = events.iter().find(|event| is_error(event)) {
        return Err(format!("replied with an error: {}", excerpt(error.to_string().as_bytes())));
    }
    let find = |pointer: &String| events.iter().find_map(|event| event.pointer(pointer)).cloned();
    let kept =
        settings.keep.iter().filter_map(|(name, pointer)| Some((name.clone(), find(pointer)?)));

    let pointer = settings.answer.as_deref().unwrap_or_default();
    let mut pieces = Vec::new();
    for event in &events {
        let Some(piece) = event.pointer(pointer).filter(|piece| !piece.is_null()) else { continue };
        let vars = Vars::default().with("event", event);
        let holds =
            settings.events.as_ref().map_or(Ok(Some(true)), |events| events.try_holds(&vars));
        if holds.map_err(|problem| format!("sent an event on which `events` fails: {problem}"))?
            == Some(true)
        {
            pieces.push(plain(piece));
        }
    }
    let text =
        if settings.whole_events { pieces.pop().unwrap_or_default() } else { pieces.concat() };
    if text.trim().is_empty() {
        return Err(format!("replied with no answer at `{pointer}`: {}", excerpt(body.as_bytes())));
    }
    Ok(Answer { text, kept: kept.collect() })
}

/// A reply that is no stream is one event.
fn events(content_type: &str, body: &str) -> Result<Vec<Value>, String> {
    if content_type.contains("event-stream")
        || body.starts_with("data:")
        || body.starts_with("event:")
    {
        return Ok(body
            .replace("\r\n", "\n")
            .split("\n\n")
            .filter_map(server_sent_event)
            .collect());
    }
    match serde_json::Deserializer::from_str(body).into_iter().collect::<Result<Vec<Value>, _>>() {
        Ok(events) if content_type.contains("json") || events.iter().all(Value::is_object) => {
            Ok(events)
        }
        Err(_) if content_type.contains("json") => {
            Err(format!("replied with broken JSON: {}", excerpt(body.as_bytes())))
        }
        _ if body.contains(['\0', char::REPLACEMENT_CHARACTER]) => {
            Err("replied with what is no text".into())
        }
        _ => Ok(vec![body.into()]),
    }
}

fn server_sent_event(lines: &str) -> Option<Value> {
    let field = |name: &'static str| {
        let values = lines.lines().filter_map(move |line| line.strip_prefix(name));
        values.map(|value| value.strip_prefix(' ').unwrap_or(value))
    };
    let data = Vec::from_iter(field("data:"));
    let text = data.join("\n");
    if field("event:").any(|name| name == "error") {
        return Some(serde_json::json!({"error": text}));
    }
    let is_json = |value: &Value| value.is_object() || value.is_array() || value.is_string();
    (!data.is_empty() && text != "[DONE]")
        .then(|| serde_json::from_str(&text).ok().filter(is_json).unwrap_or(text.into()))
}

fn is_error(event: &Value) -> bool {
    let error = &event["error"];
    event["type"] == "error" || !(error.is_null() || error == false || error == "")
}
