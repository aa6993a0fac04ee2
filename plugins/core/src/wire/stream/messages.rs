//! Streams of Anthropic's Messages.

use serde_json::{Value, json};

use super::events::{Stream, Unshown, count};
use crate::{
    chat::RawRequest,
    wire::fields::{BROKEN_STREAM, append, items, with},
};

pub struct Messages;

impl Stream for Messages {
    fn join(&self, events: Vec<Value>) -> Value {
        let mut reply = json!({"usage": {}});
        let mut blocks = Vec::<Value>::new();
        for mut event in events.into_iter().filter(Value::is_object) {
            let block = event["index"].as_u64().and_then(|index| blocks.get_mut(index as usize));
            match (event["type"].as_str().unwrap_or_default(), block) {
                ("message_start", _) => reply = with(reply, event["message"].take()),
                ("content_block_start", _) => {
                    blocks.push(with(json!({}), event["content_block"].take()));
                }
                ("content_block_delta", Some(block)) => join_delta(block, &event["delta"]),
                ("message_delta", _) => {
                    let usage = with(reply["usage"].take(), event["usage"].take());
                    reply = with(with(reply, event["delta"].take()), json!({"usage": usage}));
                }
                ("error", _) => reply["error"] = event["error"].take(),
                _ => {}
            }
        }
        for block in blocks.iter_mut().filter_map(Value::as_object_mut) {
            let written = block.shift_remove("partial_json").filter(|json| json != "");
            let input = written.map(|json| {
                serde_json::from_str(json.as_str().unwrap_or_default()).unwrap_or(json)
            });
            block.extend(input.map(|input| ("input".to_owned(), input)));
        }
        if reply["stop_reason"].is_null() {
            reply["stop_reason"] = BROKEN_STREAM.into();
        }
        with(reply, json!({"content": blocks}))
    }

    fn split(&self, _: &RawRequest, reply: &Value) -> Vec<Value> {
        let usage = with(reply["usage"].clone(), json!({"output_tokens": 0}));
        let begun =
            json!({"content": [], "stop_reason": null, "stop_sequence": null, "usage": usage});
        let mut events =
            vec![json!({"type": "message_start", "message": with(reply.clone(), begun)})];
        for (index, block) in items(&reply["content"]).iter().enumerate() {
            let (empty, deltas) = block_events(block);
            let begun = with(block.clone(), empty);
            events.push(
                json!({"type": "content_block_start", "index": index, "content_block": begun}),
            );
            let delta =
                |delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
            events.extend(deltas.into_iter().map(delta));
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        let end =
            json!({"stop_reason": reply["stop_reason"], "stop_sequence": reply["stop_sequence"]});
        events.push(json!({"type": "message_delta", "delta": end, "usage": reply["usage"]}));
        events.push(json!({"type": "message_stop"}));
        events
    }

    fn text(&self, event: &Value) -> Option<String> {
        let text = |part: &Value| part["text"].as_str().unwrap_or_default().to_owned();
        let block = &event["content_block"];
        match event["type"].as_str()? {
            "message_start" => items(&event["message"]["content"]).is_empty().then(String::new),
            "content_block_start" => {
                (block["type"] == "text" || is_thinking(block)).then(|| text(block))
            }
            "content_block_delta" => Some(text(&event["delta"])),
            "content_block_stop" | "ping" => Some(String::new()),
            _ => None,
        }
    }

    fn rest(
        &self,
        request: &RawRequest,
        shown: &[Value],
        Unshown { reply, mut text, is_same }: Unshown,
    ) -> Vec<Value> {
        let begun = count(shown, "content_block_start");
        let mut events = Vec::new();
        if begun > count(shown, "content_block_stop") {
            let open = shown.iter().rfind(|event| event["type"] == "content_block_start");
            if !text.is_empty() && open.is_some_and(|open| open["content_block"]["type"] == "text")
            {
                let delta = json!({"type": "text_delta", "text": std::mem::take(&mut text)});
                events.push(
                    json!({"type": "content_block_delta", "index": begun - 1, "delta": delta}),
                );
            }
            events.push(json!({"type": "content_block_stop", "index": begun - 1}));
        }
        let unshown = items(&reply["content"]).iter().skip(if is_same { begun } else { 0 });
        let others = unshown
            .filter(|block| block["type"] != "text" && (is_same || !is_thinking(block)))
            .cloned();
        let text = (!text.is_empty()).then(|| json!({"type": "text", "text": text}));
        let blocks = json!({"content": Vec::from_iter(text.into_iter().chain(others))});
        for mut event in self.split(request, &with(reply, blocks)).into_iter().skip(1) {
            if let Some(index) = event["index"].as_u64() {
                event["index"] = json!(index + begun as u64);
            }
            events.push(event);
        }
        events
    }
}

fn is_thinking(block: &Value) -> bool {
    block["type"] == "thinking" || block["type"] == "redacted_thinking"
}

fn join_delta(block: &mut Value, delta: &Value) {
    for (name, value) in delta.as_object().into_iter().flatten() {
        match name.as_str() {
            "type" => {}
            "citation" => append(&mut block["citations"], &json!([value])),
            _ => append(&mut block[name], value),
        }
    }
}

/// The fields with which `block` begins in a stream, and the deltas that fill them.
fn block_events(block: &Value) -> (Value, Vec<Value>) {
    let delta = |field: &str| json!({"type": format!("{field}_delta"), field: block[field]});
    match block["type"].as_str() {
        Some("text") => (json!({"text": ""}), vec![delta("text")]),
        Some("thinking") => {
            (json!({"thinking": "", "signature": ""}), vec![delta("thinking"), delta("signature")])
        }
        Some("tool_use" | "server_tool_use") => {
            let json = block["input"].to_string();
            (json!({"input": {}}), vec![json!({"type": "input_json_delta", "partial_json": json})])
        }
        _ => (json!({}), Vec::new()),
    }
}
