//! Streams of OpenAI's Responses.

use serde_json::{Value, json};

use super::events::{Stream, Unshown, count};
use crate::{
    chat::RawRequest,
    wire::fields::{BROKEN_STREAM, items, with},
};

pub struct Responses;

impl Stream for Responses {
    fn join(&self, events: Vec<Value>) -> Value {
        let of_type = |kind: &'static str| events.iter().filter(move |event| event["type"] == kind);
        let ends = ["response.completed", "response.incomplete", "response.failed"];
        let end = ends.into_iter().flat_map(of_type).find(|event| event["response"].is_object());
        let broken = || json!({"status": BROKEN_STREAM, "error": of_type("error").next()});
        let mut reply = end.map_or_else(broken, |event| event["response"].clone());
        if items(&reply["output"]).is_empty() {
            let done = of_type("response.output_item.done");
            reply["output"] = done.map(|event| event["item"].clone()).collect();
        }
        reply
    }

    fn split(&self, _: &RawRequest, reply: &Value) -> Vec<Value> {
        let begun = json!({"status": "in_progress", "output": [], "usage": null, "incomplete_details": null});
        let begun = json!({"response": with(reply.clone(), begun)});
        let mut events = vec![event("created", begun.clone()), event("in_progress", begun)];
        let output = items(&reply["output"]).iter().enumerate();
        events.extend(output.flat_map(|(index, item)| item_events(index, item)));
        events.push(ending(reply));
        numbered(events, 0)
    }

    fn text(&self, event: &Value) -> Option<String> {
        let kind = event["type"].as_str()?.strip_prefix("response.")?;
        let is_plain = match kind.split(['.', '_']).next()? {
            _ if ["output_text.delta", "refusal.delta"].contains(&kind) => {
                return event["delta"].as_str().map(str::to_owned);
            }
            _ if kind.starts_with("output_item.") => {
                ["message", "reasoning", "web_search_call", "file_search_call"]
                    .iter()
                    .any(|own| event["item"]["type"] == *own)
            }
            "created" | "in" | "queued" => items(&event["response"]["output"]).is_empty(),
            "content" | "output" | "refusal" | "reasoning" | "web" | "file" => true,
            _ => false,
        };
        is_plain.then(String::new)
    }

    fn rest(
        &self,
        _: &RawRequest,
        shown: &[Value],
        Unshown { reply, text, is_same }: Unshown,
    ) -> Vec<Value> {
        let of_type = |kind: &'static str| shown.iter().filter(move |event| event["type"] == kind);
        let mut output =
            Vec::from_iter(of_type("response.output_item.done").map(|event| event["item"].clone()));
        let begun = count(shown, "response.output_item.added");
        let open =
            of_type("response.output_item.added").nth(output.len()).map(|event| &event["item"]);
        let mut events = Vec::new();
        if open.is_some() || !text.is_empty() {
            let own =
                Vec::from_iter(shown.iter().filter(|event| event["output_index"] == output.len()));
            let whole = String::from_iter(own.iter().filter_map(|event| self.text(event))) + &text;
            let id = open.map_or_else(
                || json!(format!("msg_{}", reply["id"].as_str().unwrap_or_default())),
                |item| item["id"].clone(),
            );
            let content = json!([{"type": "output_text", "text": whole, "annotations": []}]);
            let message = json!({"type": "message", "id": id, "role": "assistant", "status": "completed", "content": content});
            for event in item_events(output.len(), &message) {
                if event["delta"].is_string() {
                    events.push(with(event, json!({"delta": text})));
                } else if !own.iter().any(|earlier| earlier["type"] == event["type"]) {
                    events.push(event);
                }
            }
            output.push(message);
        }
        let unshown = items(&reply["output"]).iter().skip(if is_same { begun } else { 0 });
        for item in unshown.filter(|item| item["type"] != "message") {
            events.extend(item_events(output.len(), item));
            output.push(item.clone());
        }
        let id = shown
            .iter()
            .map(|event| &event["response"]["id"])
            .find(|id| id.is_string())
            .unwrap_or(&reply["id"])
            .clone();
        events.push(ending(&with(reply, json!({"id": id, "output": output}))));
        numbered(events, shown.len())
    }
}

fn ending(reply: &Value) -> Value {
    let end = reply["status"].as_str().filter(|end| ["incomplete", "failed"].contains(end));
    event(end.unwrap_or("completed"), json!({"response": reply}))
}

fn numbered(events: Vec<Value>, first: usize) -> Vec<Value> {
    events
        .into_iter()
        .zip(first..)
        .map(|(event, number)| with(event, json!({"sequence_number": number})))
        .collect()
}

fn item_events(index: usize, item: &Value) -> impl Iterator<Item = Value> {
    let (empty, within) = match item["type"].as_str() {
        Some("message") => {
            let parts = items(&item["content"]).iter().enumerate();
            (json!({"content": []}), parts.flat_map(part_events).collect())
        }
        Some("function_call") => {
            let name = &item["name"];
            let arguments = &item["arguments"];
            let events = vec![
                event("function_call_arguments.delta", json!({"delta": arguments})),
                event(
                    "function_call_arguments.done",
                    json!({"name": name, "arguments": arguments}),
                ),
            ];
            (json!({"arguments": ""}), events)
        }
        _ => (json!({}), Vec::new()),
    };
    let begun = with(with(item.clone(), empty), json!({"status": "in_progress"}));
    let within = within.into_iter().map(|event| with(event, json!({"item_id": item["id"]})));
    let events = std::iter::once(event("output_item.added", json!({"item": begun})))
        .chain(within)
        .chain([event("output_item.done", json!({"item": item}))]);
    events.map(move |event| with(event, json!({"output_index": index})))
}

fn part_events((index, part): (usize, &Value)) -> [Value; 4] {
    let (kind, field) =
        if part["type"] == "refusal" { ("refusal", "refusal") } else { ("output_text", "text") };
    let events = [
        event("content_part.added", json!({"part": with(part.clone(), json!({field: ""}))})),
        event(&format!("{kind}.delta"), json!({"delta": part[field], "logprobs": []})),
        event(&format!("{kind}.done"), json!({field: part[field], "logprobs": []})),
        event("content_part.done", json!({"part": part})),
    ];
    events.map(|event| with(event, json!({"content_index": index})))
}

fn event(kind: &str, fields: Value) -> Value {
    with(json!({"type": format!("response.{kind}")}), fields)
}
