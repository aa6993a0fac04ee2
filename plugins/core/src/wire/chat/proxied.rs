//! A program's requests, and the replies that it gets.

use serde_json::{Value, json};

use crate::{
    chat::{RawRequest, Speaker, ToolCall},
    wire::{
        answer::{Answer, Ending},
        dialect::{Dialect, Layout},
        fields::{self, items, optional, text, unsupported, with},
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
