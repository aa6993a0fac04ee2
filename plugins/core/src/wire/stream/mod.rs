//! Replies as server-sent events: joined, split, and carried on after a part has been shown.

mod chat;
mod events;
mod gemini;
mod messages;
mod responses;

use serde_json::{Value, json};

use self::events::{Stream, Unshown};
use super::{
    reply::{edit_texts, respond},
    route::api_at,
};
use crate::chat::{Api, RawRequest, Reply};

/// It stands for the text in the events of a reply that is still being written.
const PLACEHOLDER: &str = "\u{1}";

fn stream(api: Api) -> &'static dyn Stream {
    match api {
        Api::Chat => &chat::Chat,
        Api::Responses => &responses::Responses,
        Api::Messages => &messages::Messages,
        Api::Gemini => &gemini::Gemini,
    }
}

/// The reply that the `events` of a stream add up to.
pub fn join_stream(api: Api, events: Vec<Value>) -> Value {
    stream(api).join(events)
}

/// The API of `request`, if it asks for server-sent events.
pub fn streams(request: &RawRequest) -> Option<Api> {
    api_at(&request.path).filter(|api| match api {
        Api::Gemini => {
            request.path.contains(":streamGenerateContent") && request.path.contains("alt=sse")
        }
        _ => request.body["stream"] == true,
    })
}

/// The text that `event` adds to a reply. `None` unless it can be shown before the reply is whole.
pub fn streamed_text(api: Api, event: &Value) -> Option<String> {
    stream(api).text(event)
}

/// `event` as it is sent.
pub fn write_event(event: &Value) -> String {
    match event["type"].as_str() {
        Some(kind) => format!("event: {kind}\ndata: {event}\n\n"),
        None => format!("data: {event}\n\n"),
    }
}

/// The last `events` of a stream as they are sent.
pub fn write_ending(api: Api, events: &[Value]) -> String {
    events.iter().map(write_event).collect::<String>() + stream(api).end()
}

/// The events with which `reply` ends the stream for `request`, after those that were `shown`.
/// If it is not the `same` reply as theirs, all its text follows.
pub fn finish_stream(
    api: Api,
    request: &RawRequest,
    shown: &[Value],
    mut reply: Value,
    is_same: bool,
) -> Vec<Value> {
    if shown.is_empty() {
        return stream(api).split(request, &reply);
    }
    let said = String::from_iter(shown.iter().filter_map(|event| streamed_text(api, event)));
    let mut whole = String::new();
    edit_texts(api, &mut reply, |text| whole.push_str(text));
    let shared = said.chars().zip(whole.chars()).take_while(|(one, other)| is_same && one == other);
    let shared: usize = shared.map(|(c, _)| c.len_utf8()).sum();
    let gap = match (shared == said.len() || shared == whole.len(), is_same) {
        (true, _) => "",
        (false, true) => " ",
        (false, false) => "\n\n",
    };
    let text = format!("{gap}{}", &whole[shared..]);
    stream(api).rest(request, shown, Unshown { reply, text, is_same })
}

/// Writes the events of a reply whose text comes piece by piece.
pub struct LiveText {
    api: Api,
    /// The events up to the first with text, until they have been shown.
    opening: Vec<Value>,
    piece: Value,
    /// The events so far.
    pub shown: Vec<Value>,
}

fn filled(template: &Value, text: &str) -> Value {
    match template {
        Value::String(own) if own == PLACEHOLDER => json!(text),
        Value::Array(items) => items.iter().map(|item| filled(item, text)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(name, field)| (name.clone(), filled(field, text))).collect()
        }
        other => other.clone(),
    }
}

impl LiveText {
    /// For the answer of `model` to a `request` that [`streams`] in `api`.
    pub fn new(api: Api, request: &RawRequest, model: &str) -> Self {
        let own = stream(api);
        let mut opening = own.split(request, &respond(request, model, &Reply::saying(PLACEHOLDER)));
        let has_text = |event: &Value| filled(event, "") != *event;
        opening.truncate(opening.iter().position(has_text).map_or(0, |position| position + 1));
        let piece = own.piece(opening.last().cloned().unwrap_or_default());
        if opening.last().is_some_and(|last| own.text(last).is_none()) {
            opening.clear();
        }
        Self { api, opening, piece, shown: Vec::new() }
    }

    /// The events that add `text`, as they are sent.
    pub fn add(&mut self, text: &str) -> String {
        let first = self.shown.len();
        let mut templates = std::mem::take(&mut self.opening);
        if templates.is_empty() {
            templates.push(self.piece.clone());
            if self.api == Api::Responses {
                templates[0]["sequence_number"] = first.into();
            }
        }
        self.shown.extend(templates.iter().map(|template| filled(template, text)));
        self.shown[first..].iter().map(write_event).collect()
    }
}
