//! Streams of Chat Completions.

use serde_json::{Value, json};

use super::events::{Stream, Unshown};
use crate::{
    chat::RawRequest,
    wire::fields::{BROKEN_STREAM, append, items, with},
};

pub struct Chat;

impl Stream for Chat {
    fn join(&self, events: Vec<Value>) -> Value {
        let mut whole = json!({});
        let mut message = json!({"role": "assistant", "content": null});
        let mut choice = json!({"finish_reason": BROKEN_STREAM});
        let mut calls = Vec::new();
        for chunk in &events {
            overlay(&mut whole, chunk, "choices");
            overlay(&mut choice, &chunk["choices"][0], "delta");
            for (name, value) in chunk["choices"][0]["delta"].as_object().into_iter().flatten() {
                match name.as_str() {
                    "role" => {}
                    "tool_calls" => {
                        items(value).iter().for_each(|call| join_call(&mut calls, call));
                    }
                    _ => append(&mut message[name], value),
                }
            }
        }
        if !calls.is_empty() {
            message["tool_calls"] = calls.into_iter().map(|(_, call)| call).collect();
        }
        choice["message"] = message;
        with(whole, json!({"object": "chat.completion", "choices": [choice]}))
    }

    fn split(&self, request: &RawRequest, reply: &Value) -> Vec<Value> {
        let head = with(reply.clone(), json!({"object": "chat.completion.chunk", "usage": null}));
        let chunk = |delta: Value, finish_reason: &Value| {
            let choice = json!({"index": 0, "delta": delta, "finish_reason": finish_reason});
            with(head.clone(), json!({"choices": [choice]}))
        };
        let choice = &reply["choices"][0];
        let mut message = choice["message"].as_object().cloned().unwrap_or_default();
        let calls = message.shift_remove("tool_calls").unwrap_or_default();
        let mut chunks = vec![chunk(message.into(), &Value::Null)];
        for (index, call) in items(&calls).iter().enumerate() {
            let call = with(call.clone(), json!({"index": index}));
            chunks.push(chunk(json!({"tool_calls": [call]}), &Value::Null));
        }
        chunks.push(chunk(json!({}), &choice["finish_reason"]));
        if request.body["stream_options"]["include_usage"] == true {
            chunks.push(with(head, json!({"choices": [], "usage": reply["usage"]})));
        }
        chunks
    }

    fn text(&self, event: &Value) -> Option<String> {
        let choice = &event["choices"][0];
        let delta = &choice["delta"];
        let has_call = !items(&delta["tool_calls"]).is_empty()
            || !delta["function_call"].is_null()
            || !choice["message"].is_null();
        let has_ended = !choice["finish_reason"].is_null() && choice["finish_reason"] != "";
        let is_plain = event["choices"].as_array()?.len() <= 1 && !delta["content"].is_array();
        let text = ["content", "refusal"].map(|name| delta[name].as_str().unwrap_or_default());
        (is_plain && !has_call && !has_ended).then(|| text.concat())
    }

    fn rest(
        &self,
        request: &RawRequest,
        shown: &[Value],
        Unshown { mut reply, text, .. }: Unshown,
    ) -> Vec<Value> {
        let calls = reply["choices"][0]["message"]["tool_calls"].take();
        reply["choices"][0]["message"] = json!({"content": text, "tool_calls": calls});
        if !shown.iter().any(|event| event["choices"][0]["delta"]["role"].is_string()) {
            reply["choices"][0]["message"]["role"] = "assistant".into();
        }
        shown.last().inspect(|last| reply["id"] = last["id"].clone());
        self.split(request, &reply)
    }

    fn piece(&self, mut event: Value) -> Value {
        event["choices"][0]["delta"].as_object_mut().map(|delta| delta.shift_remove("role"));
        event
    }

    fn end(&self) -> &'static str {
        "data: [DONE]\n\n"
    }
}

/// Gives `whole` the fields that `part` has a value for, `except` one.
fn overlay(whole: &mut Value, part: &Value, except: &str) {
    for (name, value) in part.as_object().into_iter().flatten() {
        if name != except && !value.is_null() && value != "" {
            whole[name] = value.clone();
        }
    }
}

/// Some servers number every call 0, or not at all, so a new id begins a new call too.
fn join_call(calls: &mut Vec<(Value, Value)>, piece: &Value) {
    let id = piece["id"].as_str().filter(|id| !id.is_empty());
    let is_same = |(index, call): &(Value, Value)| {
        *index == piece["index"] && id.is_none_or(|id| call["id"] == id)
    };
    let position = calls.iter().rposition(is_same).unwrap_or_else(|| {
        let call = json!({"type": "function", "function": {"name": "", "arguments": ""}});
        calls.push((piece["index"].clone(), call));
        calls.len() - 1
    });
    let call = &mut calls[position].1;
    overlay(call, piece, "function");
    overlay(&mut call["function"], &piece["function"], "arguments");
    append(&mut call["function"]["arguments"], &piece["function"]["arguments"]);
    call.as_object_mut().map(|fields| fields.shift_remove("index"));
}
