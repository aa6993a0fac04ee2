//! OpenAI's Responses API.

use inoculate_engine::chat::Speaker;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    conversation::Conversation,
    error::ApiError,
    exchange::{Answer, Body, Query},
    parts::{field, json_format, speaker, text_of, tool, tool_choice},
};

const ID_PREFIX: &str = "resp_";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    model: String,
    input: Value,
    instructions: Option<String>,
    previous_response_id: Option<String>,
    conversation: Value,
    store: Option<bool>,
    tools: Option<Vec<Value>>,
    tool_choice: Value,
    parallel_tool_calls: Option<bool>,
    text: Value,
    temperature: Option<f32>,
    max_output_tokens: Option<usize>,
    stream: Option<bool>,
}

/// `earlier` gives the conversation that ended with the response of a number.
pub fn read(body: &[u8], earlier: impl Fn(u64) -> Option<Conversation>) -> Result<Query, ApiError> {
    let request: Request = serde_json::from_slice(body)?;
    if !request.conversation.is_null() {
        return Err(ApiError::unsupported("`conversation`; use `previous_response_id`"));
    }
    let go_on_from = |id: String| {
        let known = id.strip_prefix(ID_PREFIX).and_then(|number| earlier(number.parse().ok()?));
        known.ok_or_else(|| ApiError::invalid(format!("no response with the id {id:?} is stored")))
    };
    let tools = request.tools.iter().flatten().map(|own| tool(&own["type"], own, "parameters"));
    let mut query = Query {
        model: request.model,
        instructions: request.instructions,
        conversation: request.previous_response_id.map(go_on_from).transpose()?.unwrap_or_default(),
        tools: tools.collect::<Result<_, _>>()?,
        temperature: request.temperature,
        max_tokens: request.max_output_tokens,
        is_streamed: request.stream == Some(true),
        is_stored: request.store != Some(false),
        ..Query::default()
    };
    query.format.json = json_format(&request.text["format"]);
    query.format.tool = tool_choice(&request.tool_choice)?;
    query.format.single_call = request.parallel_tool_calls == Some(false);
    match &request.input {
        Value::Array(items) => {
            items.iter().try_for_each(|item| add(item, &mut query.conversation))?;
        }
        Value::Null => {}
        text => query.conversation.say(Speaker::User, text_of(text)?),
    }
    Ok(query)
}

fn add(item: &Value, conversation: &mut Conversation) -> Result<(), ApiError> {
    match item["type"].as_str().unwrap_or("message") {
        "message" => conversation.say(speaker(item)?, text_of(&item["content"])?),
        "function_call" => conversation.call(
            field(item, "call_id")?,
            field(item, "name")?,
            item["arguments"].clone(),
        ),
        "function_call_output" => {
            conversation.result(&field(item, "call_id")?, text_of(&item["output"])?)?;
        }
        "reasoning" => {}
        other => return Err(ApiError::unsupported(format_args!("items of the type {other:?}"))),
    }
    Ok(())
}

pub fn write(query: &Query, answer: &Answer) -> Body {
    let is_incomplete = answer.is_cut_off && answer.calls.is_empty();
    let status = if is_incomplete { "incomplete" } else { "completed" };
    let message = answer.has_text().then(|| {
        json!({
            "type": "message",
            "id": format!("msg_{}", answer.number),
            "role": "assistant",
            "status": status,
            "content": [text_part(&answer.text)],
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
    let tools = query
        .tools
        .iter()
        .map(|tool| with(json!(tool), json!({"type": "function", "strict": false})));
    let output = Vec::from_iter(message.into_iter().chain(calls));
    let response = json!({
        "id": format!("{ID_PREFIX}{}", answer.number),
        "object": "response",
        "created_at": answer.created,
        "model": query.model,
        "status": status,
        "error": null,
        "incomplete_details": is_incomplete.then(|| json!({"reason": "max_output_tokens"})),
        "output": output,
        "parallel_tool_calls": !query.format.single_call,
        "tool_choice": "auto",
        "tools": Vec::from_iter(tools),
        "usage": {
            "input_tokens": answer.prompt_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": answer.reply_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": answer.prompt_tokens + answer.reply_tokens,
        },
    });
    if !query.is_streamed {
        return Body::Json(response);
    }

    let begun =
        json!({"status": "in_progress", "output": [], "usage": null, "incomplete_details": null});
    let begun = with(response.clone(), begun);
    let mut events = vec![
        event("created", json!({"response": begun})),
        event("in_progress", json!({"response": begun})),
    ];
    events.extend(output.iter().enumerate().flat_map(|(index, item)| item_events(index, item)));
    events.push(event(status, json!({"response": response})));
    let numbered = events
        .into_iter()
        .zip(0..)
        .map(|(event, number)| with(event, json!({"sequence_number": number})));
    Body::typed_events(numbered)
}

fn item_events(index: usize, item: &Value) -> impl Iterator<Item = Value> {
    let (empty, within) = if item["type"] == "message" {
        let (part, text) = (&item["content"][0], &item["content"][0]["text"]);
        let events = [
            event("content_part.added", json!({"part": text_part("")})),
            event("output_text.delta", json!({"delta": text, "logprobs": []})),
            event("output_text.done", json!({"text": text, "logprobs": []})),
            event("content_part.done", json!({"part": part})),
        ];
        (
            json!({"content": []}),
            events.map(|event| with(event, json!({"content_index": 0}))).to_vec(),
        )
    } else {
        let (name, arguments) = (&item["name"], &item["arguments"]);
        let events = vec![
            event("function_call_arguments.delta", json!({"delta": arguments})),
            event("function_call_arguments.done", json!({"name": name, "arguments": arguments})),
        ];
        (json!({"arguments": ""}), events)
    };
    let begun = with(with(item.clone(), empty), json!({"status": "in_progress"}));
    let within = within.into_iter().map(|event| with(event, json!({"item_id": item["id"]})));
    let events = std::iter::once(event("output_item.added", json!({"item": begun})))
        .chain(within)
        .chain([event("output_item.done", json!({"item": item}))]);
    events.map(move |event| with(event, json!({"output_index": index})))
}

fn text_part(text: &str) -> Value {
    json!({"type": "output_text", "text": text, "annotations": []})
}

fn event(kind: &str, fields: Value) -> Value {
    with(json!({"type": format!("response.{kind}")}), fields)
}

fn with(mut object: Value, fields: Value) -> Value {
    if let (Value::Object(own), Value::Object(fields)) = (&mut object, fields) {
        own.extend(fields);
    }
    object
}
