//! Anthropic's Messages API.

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
const TRANSLATED: [&str; 13] = [
    "model",
    "system",
    "messages",
    "tools",
    "tool_choice",
    "output_config",
    "output_format",
    "stop_sequences",
    "temperature",
    "max_tokens",
    "stream",
    "metadata",
    "cache_control",
];
/// The types of tool that the program runs. Each but the first ends in a date.
const CLIENT_TOOLS: [&str; 5] = ["custom", "bash_", "text_editor_", "memory_", "computer_"];

pub struct Messages;

impl Dialect for Messages {
    fn layout(&self) -> Layout {
        Layout {
            list: "messages",
            instructions: Some("system"),
            blocks: Some("content"),
            temperature: &["temperature"],
            max_tokens: &["max_tokens"],
        }
    }

    fn read(&self, RawRequest { body, .. }: &RawRequest) -> Result<Reading, String> {
        let mut reading = Reading {
            model: body["model"].as_str().unwrap_or_default().to_owned(),
            temperature: optional(&body["temperature"], "temperature")?,
            max_tokens: optional(&body["max_tokens"], "max_tokens")?,
            ..Reading::default()
        };
        reading.note_settings(body, &TRANSLATED);
        reading.note_settings(&body["output_config"], &["format"]);
        let formats = [&body["output_config"]["format"], &body["output_format"]];
        reading.format.json = formats.into_iter().find_map(fields::json_format);
        reading.format.tool = fields::tool_choice(&body["tool_choice"]);
        reading.format.single_call = body["tool_choice"]["disable_parallel_tool_use"] == true;
        reading.format.stop = fields::stop_sequences(&body["stop_sequences"]);
        for tool in items(&body["tools"]) {
            match tool["type"].as_str() {
                Some(kind) if !CLIENT_TOOLS.iter().any(|own| kind.starts_with(own)) => {
                    reading.limits.hosted.push(kind.to_owned());
                }
                _ => fields::add_tool(tool, &mut reading)?,
            }
        }
        reading.limits.hosted.extend(items(&body["mcp_servers"]).first().map(|_| "mcp".to_owned()));
        reading.instruct(&body["system"]);
        for (position, message) in items(&body["messages"]).iter().enumerate() {
            add(message, position, &mut reading)?;
        }
        reading.format.continues =
            reading.parts.last().is_some_and(|last| last.turn.speaker == Speaker::Assistant);
        Ok(reading)
    }

    fn message(&self, speaker: Speaker, text: &str) -> Value {
        let role = if speaker == Speaker::Assistant { "assistant" } else { "user" };
        json!({"role": role, "content": [{"type": "text", "text": text}]})
    }

    fn result(&self, id: &str, _: &str, text: &str) -> Value {
        json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": text}]})
    }

    fn add_text(&self, entries: &mut Vec<Value>) {
        for content in entries.iter_mut().map(|entry| &mut entry["content"]) {
            let is_result = content[0]["type"] == "tool_result";
            texts::add_block(if is_result { &mut content[0]["content"] } else { content }, "text");
        }
    }

    fn reply(&self, answer: &Answer) -> Value {
        let (stop_reason, stop_sequence) = match &answer.ending {
            Ending::Whole => ("end_turn", None),
            Ending::Calls => ("tool_use", None),
            Ending::StopSequence(stop) => ("stop_sequence", Some(stop)),
            Ending::TokenLimit => ("max_tokens", None),
            Ending::Filter => ("refusal", None),
        };
        let text = answer.has_text().then(|| json!({"type": "text", "text": answer.text}));
        let calls = answer.calls.iter().map(|call| {
            json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments})
        });
        json!({
            "id": format!("msg_{}", answer.id),
            "type": "message",
            "role": "assistant",
            "model": answer.model,
            "content": Vec::from_iter(text.into_iter().chain(calls)),
            "stop_reason": stop_reason,
            "stop_sequence": stop_sequence,
            "usage": {"input_tokens": answer.prompt_tokens, "output_tokens": answer.reply_tokens},
        })
    }

    fn entries_of(&self, reply: &Value) -> Vec<Value> {
        vec![json!({"role": "assistant", "content": reply["content"]})]
    }

    fn list_of_calls<'a>(&self, reply: &'a mut Value) -> Option<&'a mut Vec<Value>> {
        reply.get_mut("content")?.as_array_mut()
    }

    fn call_id(&self, item: &Value) -> Option<String> {
        (item["type"] == "tool_use").then(|| text(item, "id").unwrap_or_default())
    }

    fn as_chat(&self, reply: &Value) -> Option<Value> {
        let blocks = reply["content"].as_array()?;
        let calls = blocks.iter().filter(|block| block["type"] == "tool_use");
        let calls = calls.map(|call| fields::chat_call(&call["id"], &call["name"], &call["input"]));
        let message = json!({
            "content": texts::read(&mut blocks.clone()).0,
            "tool_calls": Vec::from_iter(calls),
        });
        let count = |name: &str| reply["usage"][name].as_u64();
        let cached = ["cache_read_input_tokens", "cache_creation_input_tokens"];
        let read =
            count("input_tokens").map(|new| new + cached.into_iter().flat_map(count).sum::<u64>());
        let chat =
            fields::completion(message, &reply["stop_reason"], [read, count("output_tokens")]);
        Some(with(chat, json!({"error": reply["error"]})))
    }
}

fn add(message: &Value, position: usize, reading: &mut Reading) -> Result<(), String> {
    let speaker = fields::speaker(message)?;
    let blocks = items(&message["content"]);
    let holding = |blocks: &[&Value]| with(message.clone(), json!({"content": blocks}));
    let (results, others): (Vec<_>, Vec<_>) =
        blocks.iter().partition(|block| block["type"] == "tool_result");
    for block in &results {
        let result = reading.result(&text(block, "tool_use_id")?, position, holding(&[block]))?;
        if block["is_error"] == true {
            result.mark_failed();
        }
    }
    if results.is_empty() {
        reading.say(speaker, Some(position), message.clone());
    } else if !others.is_empty() {
        reading.say(speaker, Some(position), holding(&others));
    }
    for call in others.into_iter().filter(|block| block["type"] == "tool_use") {
        reading.call(text(call, "id")?, text(call, "name")?, &call["input"]);
    }
    Ok(())
}
