//! Google's `generateContent`, which takes each field's name in camel case or in snake case.

use serde_json::{Value, json};

use super::{
    answer::{Answer, Ending},
    dialect::{Dialect, Layout},
    fields::{self, items, optional, text, unsupported, with},
    reading::Reading,
    texts,
};
use crate::chat::{JsonFormat, RawRequest, Speaker, ToolChoice};

/// The fields that a prompt carries, or that change no reply.
const TRANSLATED: [&str; 13] = [
    "model",
    "contents",
    "systemInstruction",
    "tools",
    "toolConfig",
    "generationConfig",
    "labels",
    "temperature",
    "maxOutputTokens",
    "stopSequences",
    "responseMimeType",
    "responseSchema",
    "responseJsonSchema",
];

pub struct Gemini;

pub fn snake_case(name: &str) -> String {
    let parts = name.chars().flat_map(|c| [c.is_uppercase().then_some('_'), Some(c)]);
    parts.flatten().map(|c| c.to_ascii_lowercase()).collect()
}

fn field<'a>(object: &'a Value, name: &str) -> &'a Value {
    object.get(name).unwrap_or_else(|| &object[snake_case(name)])
}

impl Dialect for Gemini {
    fn layout(&self) -> Layout {
        Layout {
            list: "contents",
            instructions: Some("systemInstruction"),
            blocks: Some("parts"),
            temperature: &["generationConfig", "temperature"],
            max_tokens: &["generationConfig", "maxOutputTokens"],
        }
    }

    fn read(&self, RawRequest { body, path, .. }: &RawRequest) -> Result<Reading, String> {
        fields::refuse(body, &["cachedContent", "cached_content"])?;
        let config = field(body, "generationConfig");
        if field(config, "candidateCount").as_u64().is_some_and(|count| count != 1) {
            return Err(unsupported("several candidates (`candidateCount`)"));
        }
        let model = path.rsplit_once("models/").and_then(|(_, rest)| rest.split(':').next());
        let mut reading = Reading {
            model: model.unwrap_or_default().to_owned(),
            temperature: optional(&config["temperature"], "temperature")?,
            max_tokens: optional(field(config, "maxOutputTokens"), "maxOutputTokens")?,
            ..Reading::default()
        };
        let in_snake_case = TRANSLATED.map(snake_case);
        let known = Vec::from_iter(in_snake_case.iter().map(String::as_str).chain(TRANSLATED));
        reading.note_settings(body, &known);
        reading.note_settings(config, &known);
        read_format(body, &mut reading);
        for (kind, tool) in items(&body["tools"]).iter().filter_map(Value::as_object).flatten() {
            match snake_case(kind).as_str() {
                "function_declarations" => {
                    items(tool).iter().try_for_each(|own| fields::add_tool(own, &mut reading))?;
                }
                kind => reading.limits.hosted.push(kind.to_owned()),
            }
        }
        reading.tools.iter_mut().for_each(|tool| lower_types(&mut tool.parameters));
        reading.instruct(field(body, "systemInstruction"));
        for (position, content) in items(&body["contents"]).iter().enumerate() {
            add(content, position, &mut reading)?;
        }
        Ok(reading)
    }

    fn message(&self, speaker: Speaker, text: &str) -> Value {
        let role = if speaker == Speaker::Assistant { "model" } else { "user" };
        json!({"role": role, "parts": [{"text": text}]})
    }

    fn result(&self, id: &str, tool: &str, text: &str) -> Value {
        let mut response = json!({"name": tool, "response": {"result": text}});
        if id != tool {
            response["id"] = id.into();
        }
        json!({"role": "user", "parts": [{"functionResponse": response}]})
    }

    fn add_text(&self, entries: &mut Vec<Value>) {
        let lists = entries.iter_mut().filter_map(|entry| entry["parts"].as_array_mut());
        lists.for_each(|parts| parts.insert(0, json!({"text": ""})));
    }

    fn reply(&self, answer: &Answer) -> Value {
        let reason = match answer.ending {
            Ending::TokenLimit => "MAX_TOKENS",
            Ending::Filter => "SAFETY",
            _ => "STOP",
        };
        let text = answer.has_text().then(|| json!({"text": answer.text}));
        let calls = answer.calls.iter();
        let calls =
            calls.map(|call| json!({"functionCall": {"name": call.name, "args": call.arguments}}));
        let content =
            json!({"role": "model", "parts": Vec::from_iter(text.into_iter().chain(calls))});
        json!({
            "candidates": [{"content": content, "finishReason": reason, "index": 0}],
            "usageMetadata": {
                "promptTokenCount": answer.prompt_tokens,
                "candidatesTokenCount": answer.reply_tokens,
                "totalTokenCount": answer.prompt_tokens + answer.reply_tokens,
            },
            "modelVersion": answer.model,
            "responseId": answer.id,
        })
    }

    fn entries_of(&self, reply: &Value) -> Vec<Value> {
        vec![json!({"role": "model", "parts": reply["candidates"][0]["content"]["parts"]})]
    }

    fn list_of_calls<'a>(&self, reply: &'a mut Value) -> Option<&'a mut Vec<Value>> {
        reply.pointer_mut("/candidates/0/content/parts")?.as_array_mut()
    }

    fn call_id(&self, item: &Value) -> Option<String> {
        item.get("functionCall").map(|call| id_of(call).unwrap_or_default())
    }

    fn as_chat(&self, reply: &Value) -> Option<Value> {
        let candidate = reply["candidates"].get(0)?;
        let parts = items(&candidate["content"]["parts"]);
        let calls = parts.iter().filter_map(|part| part.get("functionCall"));
        let calls = calls.map(|call| fields::chat_call(&call["id"], &call["name"], &call["args"]));
        let message = json!({
            "content": texts::read(&mut parts.to_vec()).0,
            "tool_calls": Vec::from_iter(calls),
        });
        let count = |name: &str| reply["usageMetadata"][name].as_u64();
        let written = ["candidatesTokenCount", "thoughtsTokenCount"].into_iter().flat_map(count);
        let tokens = [count("promptTokenCount"), written.reduce(u64::saturating_add)];
        Some(fields::completion(message, &candidate["finishReason"], tokens))
    }
}

fn id_of(function: &Value) -> Result<String, String> {
    text(function, "id").or_else(|_| text(function, "name"))
}

fn add(content: &Value, position: usize, reading: &mut Reading) -> Result<(), String> {
    if !content["parts"].is_array() {
        return Err("each of the `contents` needs a list of `parts`".into());
    }
    let holding = |parts: &[&Value]| with(content.clone(), json!({"parts": parts}));
    let (results, others): (Vec<_>, Vec<_>) = items(&content["parts"])
        .iter()
        .partition(|part| field(part, "functionResponse").is_object());
    for part in &results {
        // A client may give an id to a call or to its result, and not to both.
        let response = field(part, "functionResponse");
        reading.result(&text(response, "name")?, position, holding(&[part]))?;
    }
    let speaker = if content["role"] == "model" { Speaker::Assistant } else { Speaker::User };
    if results.is_empty() || !others.is_empty() {
        reading.say(speaker, Some(position), holding(&others));
    }
    for call in
        others.iter().map(|part| field(part, "functionCall")).filter(|call| call.is_object())
    {
        reading.call(text(call, "name")?, text(call, "name")?, &call["args"]);
    }
    Ok(())
}

fn read_format(body: &Value, reading: &mut Reading) {
    let config = field(body, "generationConfig");
    let schemas = ["responseJsonSchema", "responseSchema"].map(|name| field(config, name));
    let schema =
        schemas.into_iter().find(|schema| schema.is_object()).cloned().map(|mut schema| {
            lower_types(&mut schema);
            JsonFormat::Schema { name: "output".into(), schema, strict: false }
        });
    let is_json = field(config, "responseMimeType") == "application/json";
    reading.format.json = schema.or(is_json.then_some(JsonFormat::Object));
    reading.format.stop = fields::stop_sequences(field(config, "stopSequences"));
    let calling = field(field(body, "toolConfig"), "functionCallingConfig");
    reading.format.tool = match items(field(calling, "allowedFunctionNames")) {
        [Value::String(only)] if calling["mode"] == "ANY" => ToolChoice::Named(only.clone()),
        _ => fields::tool_choice(calling),
    };
}

/// Gemini's own schemas spell their types in capitals.
fn lower_types(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(lower_types),
        Value::Object(fields) => {
            for (name, value) in fields {
                match value {
                    Value::String(kind) if name == "type" => kind.make_ascii_lowercase(),
                    _ => lower_types(value),
                }
            }
        }
        _ => {}
    }
}
