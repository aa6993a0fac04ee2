//! OpenAI's Responses API.

use serde_json::{Value, json};

use super::{
    answer::{Answer, Ending},
    dialect::{Dialect, Layout},
    fields::{self, items, optional, text, with},
    reading::Reading,
    texts,
};
use crate::chat::{RawRequest, Speaker};

/// The fields that a prompt carries, or that change no reply.
const TRANSLATED: [&str; 19] = [
    "model",
    "input",
    "instructions",
    "previous_response_id",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "text",
    "temperature",
    "max_output_tokens",
    "include",
    "background",
    "stream",
    "stream_options",
    "store",
    "user",
    "metadata",
    "prompt_cache_key",
    "safety_identifier",
];

pub struct Responses;

impl Dialect for Responses {
    fn layout(&self) -> Layout {
        Layout {
            list: "input",
            instructions: Some("instructions"),
            blocks: None,
            temperature: &["temperature"],
            max_tokens: &["max_output_tokens"],
        }
    }

    fn read(&self, RawRequest { body, expanded, .. }: &RawRequest) -> Result<Reading, String> {
        fields::refuse(body, &["conversation", "prompt", "background"])?;
        let mut reading = Reading {
            model: body["model"].as_str().unwrap_or_default().to_owned(),
            temperature: optional(&body["temperature"], "temperature")?,
            max_tokens: optional(&body["max_output_tokens"], "max_output_tokens")?,
            ..Reading::default()
        };
        reading.note_settings(body, &TRANSLATED);
        reading.format.json = fields::json_format(&body["text"]["format"]);
        fields::add_openai_tools(body, |tool| tool, &mut reading)?;
        reading.instruct(&body["instructions"]);
        if let (None, Some(text)) = (expanded, body["input"].as_str()) {
            reading.say(Speaker::User, Some(0), self.message(Speaker::User, text));
        }
        let input = expanded.as_deref().unwrap_or(items(&body["input"]));
        for (position, item) in input.iter().enumerate() {
            add(item, position, &mut reading)?;
        }
        Ok(reading)
    }

    fn message(&self, speaker: Speaker, text: &str) -> Value {
        json!({"role": fields::role(speaker), "content": text})
    }

    fn result(&self, id: &str, _: &str, text: &str) -> Value {
        json!({"type": "function_call_output", "call_id": id, "output": text})
    }

    fn add_text(&self, entries: &mut Vec<Value>) {
        let Some(last) = entries.last_mut() else { return };
        match last["type"].as_str() {
            Some("function_call") => entries.insert(0, self.message(Speaker::Assistant, "")),
            Some("function_call_output") => texts::add_block(&mut last["output"], "input_text"),
            _ if last["role"] == "assistant" => last["content"] = "".into(),
            _ => texts::add_block(&mut last["content"], "input_text"),
        }
    }

    fn reply(&self, answer: &Answer) -> Value {
        let reason = match answer.ending {
            Ending::TokenLimit => Some("max_output_tokens"),
            Ending::Filter => Some("content_filter"),
            _ => None,
        };
        let status = if reason.is_some() { "incomplete" } else { "completed" };
        let message = answer.has_text().then(|| {
            json!({
                "type": "message",
                "id": format!("msg_{}", answer.id),
                "role": "assistant",
                "status": status,
                "content": [{"type": "output_text", "text": answer.text, "annotations": []}],
            })
        });
        let calls = answer.calls.iter().map(|call| {
            json!({
                "type": "function_call",
                "id": format!("fc_{}", call.id),
                "call_id": call.id,
                "name": call.name,
                "arguments": call.arguments_as_text(),
                "status": "completed",
            })
        });
        json!({
            "id": format!("resp_{}", answer.id),
            "object": "response",
            "created_at": 0,
            "model": answer.model,
            "status": status,
            "error": null,
            "incomplete_details": reason.map(|reason| json!({"reason": reason})),
            "output": Vec::from_iter(message.into_iter().chain(calls)),
            "parallel_tool_calls": true,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": answer.prompt_tokens,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": answer.reply_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": answer.prompt_tokens + answer.reply_tokens,
            },
        })
    }

    fn entries_of(&self, reply: &Value) -> Vec<Value> {
        items(&reply["output"]).to_vec()
    }

    fn list_of_calls<'a>(&self, reply: &'a mut Value) -> Option<&'a mut Vec<Value>> {
        reply.get_mut("output")?.as_array_mut()
    }

    fn call_id(&self, item: &Value) -> Option<String> {
        (item["type"] == "function_call").then(|| text(item, "call_id").unwrap_or_default())
    }

    fn as_chat(&self, reply: &Value) -> Option<Value> {
        let output = reply["output"].as_array()?;
        let of_type = |kind: &'static str| output.iter().filter(move |item| item["type"] == kind);
        let calls = of_type("function_call")
            .map(|call| fields::chat_call(&call["call_id"], &call["name"], &call["arguments"]));
        let message = json!({
            "content": texts::read(&mut Vec::from_iter(of_type("message").cloned())).0,
            "tool_calls": Vec::from_iter(calls),
            "reasoning_items": Vec::from_iter(of_type("reasoning")),
        });
        let reasons = [&reply["incomplete_details"]["reason"], &reply["status"]];
        let reason = reasons.into_iter().find(|reason| !reason.is_null()).unwrap_or(&Value::Null);
        let tokens = ["input_tokens", "output_tokens"].map(|name| reply["usage"][name].as_u64());
        Some(with(fields::completion(message, reason, tokens), json!({"error": reply["error"]})))
    }
}

fn add(item: &Value, position: usize, reading: &mut Reading) -> Result<(), String> {
    match item["type"].as_str().unwrap_or("message") {
        "message" => reading.say(fields::speaker(item)?, Some(position), item.clone()),
        "function_call" => {
            let loose = std::mem::take(&mut reading.loose);
            match reading.open_turn() {
                Some(turn) => turn.entries.extend(loose.into_iter().chain([item.clone()])),
                None => {
                    reading.loose = loose;
                    reading.say(Speaker::Assistant, Some(position), item.clone());
                }
            }
            reading.call(text(item, "call_id")?, text(item, "name")?, &item["arguments"]);
        }
        "function_call_output" => {
            _ = reading.result(&text(item, "call_id")?, position, item.clone())?;
        }
        kind => {
            reading.limits.unread.extend((kind != "reasoning").then(|| kind.to_owned()));
            reading.loose.push(item.clone());
        }
    }
    Ok(())
}
