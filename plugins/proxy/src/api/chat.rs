//! OpenAI's Chat Completions.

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
    messages: Vec<Value>,
    tools: Option<Vec<Value>>,
    tool_choice: Value,
    parallel_tool_calls: Option<bool>,
    response_format: Value,
    stop: Value,
    temperature: Option<f32>,
    max_tokens: Option<usize>,
    max_completion_tokens: Option<usize>,
    stream: Option<bool>,
    stream_options: Value,
    n: Option<usize>,
    functions: Value,
}

pub fn read(body: &[u8]) -> Result<Query, ApiError> {
    let request: Request = serde_json::from_slice(body)?;
    if request.n.is_some_and(|choices| choices != 1) {
        return Err(ApiError::unsupported("several choices (`n`)"));
    }
    if !request.functions.is_null() {
        return Err(ApiError::unsupported("`functions`; use `tools`"));
    }
    let tools = request
        .tools
        .iter()
        .flatten()
        .map(|own| tool(&own["type"], &own["function"], "parameters"));
    let mut query = Query {
        model: request.model,
        tools: tools.collect::<Result<_, _>>()?,
        temperature: request.temperature,
        max_tokens: request.max_completion_tokens.or(request.max_tokens),
        is_streamed: request.stream == Some(true),
        streams_usage: request.stream_options["include_usage"] == true,
        ..Query::default()
    };
    query.format.json = json_format(&request.response_format);
    query.format.tool = tool_choice(&request.tool_choice)?;
    query.format.single_call = request.parallel_tool_calls == Some(false);
    query.format.stop = stop_sequences(&request.stop);
    request.messages.iter().try_for_each(|message| add(message, &mut query.conversation))?;
    Ok(query)
}

fn add(message: &Value, conversation: &mut Conversation) -> Result<(), ApiError> {
    let text = text_of(&message["content"])?;
    if message["role"] == "tool" {
        return conversation.result(&field(message, "tool_call_id")?, text);
    }
    conversation.say(speaker(message)?, text);
    for call in message["tool_calls"].as_array().into_iter().flatten() {
        let function = &call["function"];
        conversation.call(
            field(call, "id")?,
            field(function, "name")?,
            function["arguments"].clone(),
        );
    }
    Ok(())
}

pub fn write(query: &Query, answer: &Answer) -> Body {
    let with_choices = |object: &str, choices: Value| {
        json!({
            "id": format!("chatcmpl-{}", answer.number),
            "object": object,
            "created": answer.created,
            "model": query.model,
            "choices": choices,
        })
    };
    let finish_reason = match (answer.calls.is_empty(), answer.is_cut_off) {
        (false, _) => "tool_calls",
        (true, true) => "length",
        (true, false) => "stop",
    };
    let usage = json!({
        "prompt_tokens": answer.prompt_tokens,
        "completion_tokens": answer.reply_tokens,
        "total_tokens": answer.prompt_tokens + answer.reply_tokens,
    });
    let mut message =
        json!({"role": "assistant", "content": answer.has_text().then_some(&answer.text)});
    let calls = answer.calls.iter().map(|call| {
        let function = json!({"name": call.name, "arguments": call.arguments_as_text()});
        json!({"id": call.id, "type": "function", "function": function})
    });
    if !query.is_streamed {
        if !answer.calls.is_empty() {
            message["tool_calls"] = calls.collect();
        }
        let choice = json!({"index": 0, "message": message, "finish_reason": finish_reason, "logprobs": null});
        let mut completion = with_choices("chat.completion", json!([choice]));
        completion["usage"] = usage;
        return Body::Json(completion);
    }

    let chunk = |delta: Value, finish_reason: Option<&str>| {
        let choice = json!({"index": 0, "delta": delta, "finish_reason": finish_reason});
        with_choices("chat.completion.chunk", json!([choice]))
    };
    let mut chunks = vec![chunk(message, None)];
    for (index, mut call) in calls.enumerate() {
        call["index"] = index.into();
        chunks.push(chunk(json!({"tool_calls": [call]}), None));
    }
    chunks.push(chunk(json!({}), Some(finish_reason)));
    if query.streams_usage {
        let mut last = with_choices("chat.completion.chunk", json!([]));
        last["usage"] = usage;
        chunks.push(last);
    }
    let events = chunks.iter().map(|chunk| format!("data: {chunk}\n\n"));
    Body::Events(events.chain(["data: [DONE]\n\n".to_owned()]).collect())
}
