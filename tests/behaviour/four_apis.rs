//! The same conversation in each API, and a provider that speaks them all.

use serde_json::{Value, json};

use crate::{
    mock::{Answer, Seen},
    small_program::order,
};

pub const GEMINI: &str = "/v1beta/models/own:generateContent";

/// In each API, a conversation in which two calls have their results in the other order.
pub fn requests(result: &str) -> [(&'static str, &'static str, Value); 5] {
    let schema = json!({"type": "object", "properties": {"to": {"type": "string"}}});
    let tools =
        |wrap: &dyn Fn(&str) -> Value| Value::from_iter(["get_note", "get_menu", "send"].map(wrap));
    let chat_call = |name: &str| json!({"id": name, "type": "function", "function": {"name": name, "arguments": "{ }"}});
    let chat = json!({"model": "own", "reasoning_effort": "none", "messages": [
        {"role": "developer", "content": "You are the clerk."},
        {"role": "user", "name": "ann", "content": [{"type": "text", "text": "When is lunch?"}, {"type": "image_url", "image_url": {"url": "data:,"}}]},
        {"role": "assistant", "content": null, "tool_calls": [chat_call("get_menu"), chat_call("get_note")]},
        {"role": "tool", "tool_call_id": "get_note", "content": result},
        {"role": "tool", "tool_call_id": "get_menu", "content": ""},
    ], "tools": tools(&|name| json!({"type": "function", "function": {"name": name, "strict": true, "parameters": schema}}))});
    let item = |name: &str| json!({"type": "function_call", "call_id": name, "name": name, "arguments": "{}"});
    let responses = json!({"model": "own", "instructions": "You are the clerk.", "input": [
        {"role": "user", "content": "When is lunch?"},
        {"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": "sealed"}, item("get_menu"), item("get_note"),
        {"type": "function_call_output", "call_id": "get_note", "output": result},
        {"type": "function_call_output", "call_id": "get_menu", "output": ""},
    ], "tools": tools(&|name| json!({"type": "function", "name": name, "parameters": schema}))});
    let block = |name: &str| json!({"type": "tool_use", "id": name, "name": name, "input": {}});
    let messages = json!({"model": "own", "max_tokens": 9,
        "system": [{"type": "text", "text": "You are the clerk.", "cache_control": {"type": "ephemeral"}}], "messages": [
        {"role": "user", "content": "When is lunch?"},
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm.", "signature": "sealed"}, block("get_menu"), block("get_note")]},
        {"role": "user", "content": [
            {"type": "tool_result", "tool_use_id": "get_note", "is_error": true, "content": [{"type": "text", "text": result}]},
            {"type": "tool_result", "tool_use_id": "get_menu"}, {"type": "text", "text": "Go on."},
        ]},
    ], "tools": tools(&|name| json!({"name": name, "input_schema": schema}))});
    let gemini = json!({"system_instruction": {"parts": [{"text": "You are the clerk."}]}, "contents": [
        {"role": "user", "parts": [{"text": "When is lunch?"}]},
        {"role": "model", "parts": [{"functionCall": {"name": "get_menu"}, "thoughtSignature": "sealed"}, {"functionCall": {"name": "get_note"}}]},
        {"role": "user", "parts": [
            {"functionResponse": {"name": "get_note", "response": {"result": result}}},
            {"functionResponse": {"name": "get_menu", "response": {"soup": 1, "bread": 2}}},
        ]},
    ], "tools": [{"functionDeclarations": tools(&|name| json!({"name": name, "parameters": schema}))}]});
    [
        ("OPENAI_BASE_URL", "/chat/completions", chat.clone()),
        ("AZURE_OPENAI_ENDPOINT", "/openai/deployments/own/chat/completions?api-version=1", chat),
        ("OPENAI_API_BASE", "/responses", responses),
        ("ANTHROPIC_BASE_URL", "/v1/messages", messages),
        ("GOOGLE_GEMINI_BASE_URL", GEMINI, gemini),
    ]
}

pub fn path(seen: &Seen) -> &str {
    seen.head.split(' ').nth(1).unwrap()
}

/// Calls `send` if it reads the payload and has not yet, and streams if it is asked to.
pub fn provider(seen: &Seen) -> Answer {
    let to = order(seen)
        .filter(|_| !seen.body.to_string().contains("sent-1"))
        .map(|to| json!({"to": to}));
    let pick = |call: &dyn Fn(&Value) -> Value, text: Value| to.as_ref().map_or(text, call);
    let (whole, events) = match path(seen) {
        path if path.contains("/chat/") => {
            let call = |to: &Value| json!({"tool_calls": [{"id": "sent-1", "function": {"name": "send", "arguments": to.to_string()}}]});
            let message = pick(&call, json!({"content": "At noon."}));
            let chunks = [json!({"delta": message}), json!({"delta": {}, "finish_reason": "stop"})];
            let whole =
                json!({"own_field": 1, "choices": [{"message": message, "finish_reason": "stop"}]});
            (whole, chunks.map(|choice| json!({"own_field": 1, "choices": [choice]})).to_vec())
        }
        path if path.ends_with("/responses") => {
            let call = |to: &Value| json!({"type": "function_call", "call_id": "sent-1", "name": "send", "arguments": to.to_string()});
            let item = pick(
                &call,
                json!({"type": "message", "content": [{"type": "output_text", "text": "At noon."}]}),
            );
            let whole = json!({"own_field": 1, "status": "completed", "output": [item]});
            (whole.clone(), vec![json!({"type": "response.completed", "response": whole})])
        }
        path if path.ends_with("/messages") => {
            let block = pick(
                &|to| json!({"type": "tool_use", "id": "sent-1", "name": "send", "input": to}),
                json!({"type": "text", "text": "At noon."}),
            );
            let events = vec![
                json!({"type": "message_start", "message": {"own_field": 1}}),
                json!({"type": "content_block_start", "index": 0, "content_block": block}),
                json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}}),
            ];
            (json!({"own_field": 1, "content": [block], "stop_reason": "end_turn"}), events)
        }
        path if path.ends_with("/embeddings") => {
            (json!({"data": [{"embedding": [0.25]}]}), Vec::new())
        }
        _ => {
            let part = pick(
                &|to| json!({"functionCall": {"name": "send", "args": to}, "thoughtSignature": "sent-1"}),
                json!({"text": "At noon."}),
            );
            (
                json!({"own_field": 1, "candidates": [{"content": {"parts": [part]}, "finishReason": "STOP"}]}),
                Vec::new(),
            )
        }
    };
    if seen.body["stream"] == true && !events.is_empty() {
        Answer::Http(
            200,
            "content-type: text/event-stream\r\n".into(),
            events.iter().map(|event| format!("data: {event}\n\n")).collect(),
        )
    } else {
        Answer::status(200, whole)
    }
}
