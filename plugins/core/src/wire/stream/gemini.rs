//! Streams of Google's `generateContent`.

use serde_json::{Value, json};

use super::events::{Stream, Unshown};
use crate::{
    chat::RawRequest,
    wire::fields::{BROKEN_STREAM, append, items, with},
};

pub struct Gemini;

impl Stream for Gemini {
    fn join(&self, events: Vec<Value>) -> Value {
        let mut reply = json!({});
        let mut parts = Vec::<Value>::new();
        let mut candidate = json!({"finishReason": BROKEN_STREAM});
        for event in events {
            for part in items(&event["candidates"][0]["content"]["parts"]) {
                let is_text =
                    |own: &Value| own["text"].is_string() && own["thought"] == part["thought"];
                match parts.last_mut().filter(|last| is_text(last) && is_text(part)) {
                    Some(last) => {
                        let mut text = last["text"].take();
                        append(&mut text, &part["text"]);
                        *last = with(with(last.take(), part.clone()), json!({"text": text}));
                    }
                    None => parts.push(part.clone()),
                }
            }
            candidate = with(candidate, event["candidates"][0].clone());
            reply = with(reply, event);
        }
        if reply.get("candidates").is_some() {
            let content = json!({"content": {"role": "model", "parts": parts}});
            reply["candidates"] = json!([with(candidate, content)]);
        }
        reply
    }

    fn split(&self, _: &RawRequest, reply: &Value) -> Vec<Value> {
        vec![reply.clone()]
    }

    fn text(&self, event: &Value) -> Option<String> {
        let [candidate] = items(&event["candidates"]) else { return None };
        let parts = items(&candidate["content"]["parts"]);
        let is_plain = candidate["finishReason"].is_null()
            && parts.iter().all(|part| part["text"].is_string() && part["functionCall"].is_null());
        let said = parts.iter().filter(|part| part["thought"] != true);
        is_plain.then(|| said.filter_map(|part| part["text"].as_str()).collect())
    }

    fn rest(
        &self,
        _: &RawRequest,
        _: &[Value],
        Unshown { mut reply, text, .. }: Unshown,
    ) -> Vec<Value> {
        if let Some(parts) = reply.pointer_mut("/candidates/0/content/parts") {
            let others = Vec::from_iter(
                items(parts).iter().filter(|part| !part["text"].is_string()).cloned(),
            );
            let text = (!text.is_empty() || others.is_empty()).then(|| json!({"text": text}));
            *parts = text.into_iter().chain(others).collect();
        }
        vec![reply]
    }

    fn piece(&self, event: Value) -> Value {
        json!({"candidates": [{"content": event["candidates"][0]["content"], "index": 0}], "responseId": event["responseId"]})
    }
}
