//! A request of Chat Completions, written for an endpoint that speaks only the Responses API.

use serde_json::{Map, Value, json};

/// The body of the same request in the Responses API.
pub fn as_responses(chat: &Value) -> Value {
    let mut body = Map::from_iter([("store".to_owned(), json!(false))]);
    for (name, value) in chat.as_object().into_iter().flatten() {
        let each = || value.as_array().into_iter().flatten();
        let (name, value) = match name.as_str() {
            "seed" | "stop" | "logprobs" | "top_logprobs" => continue,
            "messages" => ("input", each().flat_map(items).collect()),
            "tools" => ("tools", each().map(tool).collect()),
            "tool_choice" if value.is_object() => ("tool_choice", unwrapped(value, "function")),
            "response_format" => ("text", json!({"format": unwrapped(value, "json_schema")})),
            "max_tokens" | "max_completion_tokens" => ("max_output_tokens", value.clone()),
            "reasoning_effort" => ("reasoning", json!({"effort": value})),
            name => (name, value.clone()),
        };
        body.insert(name.to_owned(), value);
    }
    body.into()
}

/// The `type` of `object`, beside the fields of its `inner` one.
fn unwrapped(object: &Value, inner: &str) -> Value {
    let mut flat = object[inner].as_object().cloned().unwrap_or_default();
    flat.insert("type".into(), object["type"].clone());
    flat.into()
}

/// Here a tool is strict unless it says otherwise.
fn tool(chat: &Value) -> Value {
    let mut tool = unwrapped(chat, "function");
    tool["strict"] = json!(false);
    tool
}

fn items(message: &Value) -> Vec<Value> {
    let content = &message["content"];
    if message["role"] == "tool" {
        let id = &message["tool_call_id"];
        return vec![json!({"type": "function_call_output", "call_id": id, "output": content})];
    }
    // Nothing is stored, so reasoning can go back only if the provider has sealed it.
    let reasoning = message["reasoning_items"].as_array().into_iter().flatten();
    let reasoning = reasoning.filter(|item| item["encrypted_content"].is_string()).cloned();
    let part = |part: &Value| match part["type"].as_str() {
        Some("image_url") => json!({"type": "input_image", "image_url": part["image_url"]["url"]}),
        _ if message["role"] == "assistant" => json!({"type": "output_text", "text": part["text"]}),
        _ => json!({"type": "input_text", "text": part["text"]}),
    };
    let content = content
        .as_array()
        .map_or_else(|| content.clone(), |parts| parts.iter().map(part).collect());
    let said = (!content.is_null()).then(|| json!({"role": message["role"], "content": content}));
    let calls = message["tool_calls"].as_array().into_iter().flatten().map(|call| {
        let name = &call["function"]["name"];
        let arguments = &call["function"]["arguments"];
        json!({"type": "function_call", "call_id": call["id"], "name": name, "arguments": arguments})
    });
    reasoning.chain(said).chain(calls).collect()
}
