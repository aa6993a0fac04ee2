//! A program's requests, and the replies that it gets.

use serde_json::{Value, json};

use crate::{
    chat::{RawRequest, Speaker, ToolCall},
    wire::{
        answer::{Answer, Ending},
        dialect::{Dialect, Layout},
        fields::{self, BROKEN_STREAM, append, items, optional, text, unsupported, with},
        reading::Reading,
        texts,
    },
};

/// The fields that a prompt carries, or that change no reply.
const TRANSLATED: [&str; 18] = [
    "model",
    "messages",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "response_format",
    "stop",
    "temperature",
    "max_tokens",
    "max_completion_tokens",
    "n",
    "stream",
    "stream_options",
    "store",
    "user",
    "metadata",
    "prompt_cache_key",
    "safety_identifier",
];

pub struct Chat;

impl Dialect for Chat {
    fn layout(&self) -> Layout {
        Layout {
            list: "messages",
            instructions: None,
            blocks: None,
            temperature: &["temperature"],
            max_tokens: &["max_completion_tokens"],
        }
    }

    fn read(&self, RawRequest { body, .. }: &RawRequest) -> Result<Reading, String> {
        if optional::<usize>(&body["n"], "n")?.is_some_and(|choices| choices != 1) {
            return Err(unsupported("several choices (`n`)"));
        }
        fields::refuse(body, &["functions"])?;
        let limit = |name| optional(&body[name], name);
        let mut reading = Reading {
            model: body["model"].as_str().unwrap_or_default().to_owned(),
            temperature: optional(&body["temperature"], "temperature")?,
            max_tokens: limit("max_completion_tokens")?.or(limit("max_tokens")?),
            ..Reading::default()
        };
        reading.note_settings(body, &TRANSLATED);
        reading.format.json = fields::json_format(&body["response_format"]);
        fields::add_openai_tools(body, |tool| &tool["function"], &mut reading)?;
        reading.format.stop = fields::stop_sequences(&body["stop"]);
        reading.format.continues = body["continue_final_message"] == true;
        let searches = !body["web_search_options"].is_null();
        reading.limits.hosted.extend(searches.then(|| "web_search".to_owned()));
        for (position, message) in items(&body["messages"]).iter().enumerate() {
            add(message, position, &mut reading)?;
        }
        Ok(reading)
    }

    fn message(&self, speaker: Speaker, text: &str) -> Value {
        json!({"role": fields::role(speaker), "content": text})
    }

    fn result(&self, id: &str, _: &str, text: &str) -> Value {
        json!({"role": "tool", "tool_call_id": id, "content": text})
    }

    fn add_text(&self, entries: &mut Vec<Value>) {
        entries.iter_mut().for_each(|entry| texts::add_block(&mut entry["content"], "text"));
    }

    fn reply(&self, answer: &Answer) -> Value {
        let finish_reason = match answer.ending {
            Ending::Calls => "tool_calls",
            Ending::TokenLimit => "length",
            Ending::Filter => "content_filter",
            Ending::Whole | Ending::StopSequence(_) => "stop",
        };
        let mut message =
            json!({"role": "assistant", "content": answer.has_text().then_some(&answer.text)});
        if !answer.calls.is_empty() {
            let calls = answer.calls.iter();
            message["tool_calls"] = Value::from_iter(calls.map(|call| {
                let arguments = call.arguments_as_text().into();
                fields::chat_call(&json!(call.id), &json!(call.name), &arguments)
            }));
        }
        let Answer { prompt_tokens, reply_tokens, .. } = *answer;
        json!({
            "id": format!("chatcmpl-{}", answer.id),
            "object": "chat.completion",
            "created": 0,
            "model": answer.model,
            "choices": [{"index": 0, "message": message, "finish_reason": finish_reason, "logprobs": null}],
            "usage": {
                "prompt_tokens": prompt_tokens,
                "completion_tokens": reply_tokens,
                "total_tokens": prompt_tokens + reply_tokens,
            },
        })
    }

    fn mend(&self, mut reply: Value, calls: &[ToolCall]) -> Option<Value> {
        let message = &reply["choices"][0]["message"];
        let is_plain = |(written, read): (&Value, &ToolCall)| {
            let name = &written["function"]["name"];
            let arguments = written["function"]["arguments"].as_str();
            let has_id = written["id"].as_str().is_some_and(|id| !id.is_empty());
            has_id
                && name.as_str() == read.name()
                && arguments.is_some_and(|text| text.trim_start().starts_with('{'))
        };
        if !message["function_call"].is_null()
            || !items(&message["tool_calls"]).iter().zip(calls).all(is_plain)
        {
            return None;
        }
        let finish_reason = if calls.is_empty() { "stop" } else { "tool_calls" };
        fill(
            &mut reply,
            &json!({"id": "chatcmpl-0", "object": "chat.completion", "created": 0, "model": ""}),
        );
        fill(
            reply.pointer_mut("/choices/0")?,
            &json!({"index": 0, "finish_reason": finish_reason}),
        );
        fill(
            reply.pointer_mut("/choices/0/message")?,
            &json!({"role": "assistant", "content": null}),
        );
        let written = self.list_of_calls(&mut reply).into_iter().flatten();
        written.for_each(|call| fill(call, &json!({"type": "function"})));
        Some(reply)
    }

    fn entries_of(&self, reply: &Value) -> Vec<Value> {
        let mut message = reply["choices"][0]["message"].as_object().cloned().unwrap_or_default();
        message
            .retain(|name, value| name == "content" || !value.is_null() && name != "annotations");
        vec![with(message.into(), json!({"role": "assistant"}))]
    }

    fn list_of_calls<'a>(&self, reply: &'a mut Value) -> Option<&'a mut Vec<Value>> {
        reply.pointer_mut("/choices/0/message/tool_calls")?.as_array_mut()
    }

    fn call_id(&self, item: &Value) -> Option<String> {
        Some(item["id"].as_str().unwrap_or_default().to_owned())
    }

    fn as_chat(&self, reply: &Value) -> Option<Value> {
        Some(reply.clone())
    }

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

    fn split(&self, request: &RawRequest, reply: &Value) -> Option<String> {
        if request.body["stream"] != true {
            return None;
        }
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
        let events = chunks.iter().map(|chunk| format!("data: {chunk}\n\n"));
        Some(events.chain(["data: [DONE]\n\n".to_owned()]).collect())
    }
}

fn add(message: &Value, position: usize, reading: &mut Reading) -> Result<(), String> {
    if message["role"] == "tool" {
        return reading
            .result(&text(message, "tool_call_id")?, position, message.clone())
            .map(drop);
    }
    reading.say(fields::speaker(message)?, Some(position), message.clone());
    if message["name"].is_string()
        && let Some(part) = reading.parts.last_mut()
    {
        part.turn.is_named = true;
        reading.limits.untranslated.insert("name".into());
    }
    for call in items(&message["tool_calls"]) {
        let function = call.get("function").unwrap_or(&call["custom"]);
        reading.call(text(call, "id")?, text(function, "name")?, &function["arguments"]);
    }
    Ok(())
}

/// Gives `object` those of the `usual` fields that it has no value for.
fn fill(object: &mut Value, usual: &Value) {
    let (Some(fields), Some(usual)) = (object.as_object_mut(), usual.as_object()) else { return };
    for (name, value) in usual {
        if fields.get(name).is_none_or(Value::is_null) {
            fields.insert(name.clone(), value.clone());
        }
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
