//! Anthropic's Messages API.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    conversation::Conversation,
    error::ApiError,
    exchange::{Answer, Body, Query},
    parts::{field, json_format, speaker, stop_sequences, text_of, tool, tool_choice},
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    model: String,
    system: Value,
    messages: Vec<Value>,
    tools: Option<Vec<Value>>,
    tool_choice: Value,
    output_config: Value,
    output_format: Value,
    stop_sequences: Value,
    temperature: Option<f32>,
    max_tokens: Option<usize>,
    stream: Option<bool>,
}

pub fn read(body: &[u8]) -> Result<Query, ApiError> {
    let request: Request = serde_json::from_slice(body)?;
    let tools = request.tools.iter().flatten().map(|own| tool(&own["type"], own, "input_schema"));
    let mut query = Query {
        model: request.model,
        instructions: Some(text_of(&request.system)?),
        tools: tools.collect::<Result<_, _>>()?,
        temperature: request.temperature,
        max_tokens: request.max_tokens,
        is_streamed: request.stream == Some(true),
        ..Query::default()
    };
    query.format.json =
        json_format(&request.output_config["format"]).or(json_format(&request.output_format));
    query.format.tool = tool_choice(&request.tool_choice)?;
    query.format.single_call = request.tool_choice["disable_parallel_tool_use"] == true;
    query.format.stop = stop_sequences(&request.stop_sequences);
    request.messages.iter().try_for_each(|message| add(message, &mut query.conversation))?;
    Ok(query)
}

fn add(message: &Value, conversation: &mut Conversation) -> Result<(), ApiError> {
    let Value::Array(blocks) = &message["content"] else {
        conversation.say(speaker(message)?, text_of(&message["content"])?);
        return Ok(());
    };
    let (mut texts, mut calls) = (Vec::new(), Vec::new());
    for block in blocks {
        match block["type"].as_str() {
            Some("tool_result") => {
                conversation.result(&field(block, "tool_use_id")?, text_of(&block["content"])?)?;
            }
            Some("tool_use") => calls.push(block),
            Some("thinking" | "redacted_thinking") => {}
            _ => texts.push(block.clone()),
        }
    }
    if !texts.is_empty() || !calls.is_empty() {
        conversation.say(speaker(message)?, text_of(&texts.into())?);
    }
    for call in calls {
        conversation.call(field(call, "id")?, field(call, "name")?, call["input"].clone());
    }
    Ok(())
}

pub fn write(query: &Query, answer: &Answer) -> Body {
    let stop_reason = match (answer.calls.is_empty(), answer.is_cut_off) {
        (false, _) => "tool_use",
        (true, true) => "max_tokens",
        (true, false) => "end_turn",
    };
    let message = |content: Value, stop_reason: Option<&str>, output_tokens: u64| {
        json!({
            "id": format!("msg_{}", answer.number),
            "type": "message",
            "role": "assistant",
            "model": query.model,
            "content": content,
            "stop_reason": stop_reason,
            "stop_sequence": null,
            "usage": {"input_tokens": answer.prompt_tokens, "output_tokens": output_tokens},
        })
    };
    // Each block whole, as it begins in a stream, and what the stream adds to it.
    let text = answer.has_text().then(|| {
        let block = |text: &str| json!({"type": "text", "text": text});
        [block(&answer.text), block(""), json!({"type": "text_delta", "text": answer.text})]
    });
    let calls = answer.calls.iter().map(|call| {
        let block = |input: Value| json!({"type": "tool_use", "id": call.id, "name": call.name, "input": input});
        let delta = json!({"type": "input_json_delta", "partial_json": call.arguments_as_text()});
        [block(json!(call.arguments)), block(json!({})), delta]
    });
    let blocks = text.into_iter().chain(calls);
    if !query.is_streamed {
        let content = blocks.map(|[whole, ..]| whole).collect();
        return Body::Json(message(content, Some(stop_reason), answer.reply_tokens));
    }

    let mut events = vec![json!({"type": "message_start", "message": message(json!([]), None, 0)})];
    for (index, [_, begun, delta]) in blocks.enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": begun}));
        events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.push(json!({
        "type": "message_delta",
        "delta": {"stop_reason": stop_reason, "stop_sequence": null},
        "usage": {"output_tokens": answer.reply_tokens},
    }));
    events.push(json!({"type": "message_stop"}));
    Body::typed_events(events)
}
