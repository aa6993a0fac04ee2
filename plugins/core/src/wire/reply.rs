//! A provider's reply on its way to the program.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    answer::{Answer, Ending},
    route::{api_at, dialect},
    texts,
};
use crate::{
    Seed,
    chat::{Api, Content, Flaw, RawReply, RawRequest, Reply},
};

/// The Responses API repeats these from the request, with any payload in them.
const ECHOED: [&str; 2] = ["tools", "instructions"];

fn digest(content: &Content) -> u64 {
    Seed(0).named(&json!([content.text, content.calls]).to_string()).0
}

/// Keeps the `body` that `content` was read from.
pub fn attach(content: &mut Content, mut body: Value) {
    if body["object"] == "response" {
        ECHOED.iter().for_each(|name| body[name] = Value::Null);
    }
    content.raw = Some(Arc::new(RawReply { body, digest: digest(content) }));
}

/// `reply` in the form of Chat Completions, or `None` if it is no reply in `api`.
pub fn as_chat(api: Api, reply: &Value) -> Option<Value> {
    dialect(api).as_chat(reply)
}

/// Lets `edit` change each text that a user would read in `reply`.
pub fn edit_texts(api: Api, reply: &mut Value, edit: impl FnMut(&mut String)) {
    let entries = match api {
        Api::Chat => reply.pointer_mut("/choices/0/message").map(std::slice::from_mut),
        _ => dialect(api).list_of_calls(reply).map(Vec::as_mut_slice),
    };
    texts::edit(entries.unwrap_or_default(), edit);
}

/// `content` without the calls that are `held` back, in the provider's own JSON too.
///
/// That JSON is dropped if it may say more than the engine has judged.
pub fn without_calls(request: Option<&RawRequest>, content: &Content, held: &[bool]) -> Content {
    let calls = content.calls.iter().zip(held).filter(|(_, is_held)| !**is_held);
    let mut kept =
        Content::new(&content.text).calling(calls.map(|(call, _)| call.clone()).collect());
    kept.stop.clone_from(&content.stop);
    let raw = content.raw.as_ref().filter(|raw| raw.digest == digest(content));
    let api = request.and_then(|request| api_at(&request.path));
    let Some((raw, dialect)) = raw.zip(api.map(dialect)) else { return kept };

    let mut body = raw.body.clone();
    let mut calls = 0;
    if let Some(list) = dialect.list_of_calls(&mut body) {
        list.retain(|item| {
            let is_call = dialect.call_id(item).is_some();
            calls += usize::from(is_call);
            !is_call || held.get(calls - 1) == Some(&false)
        });
    }
    let has_choices = ["choices", "candidates"].iter().any(|name| body[name].get(1).is_some());
    if calls == held.len()
        && (held.is_empty() || !kept.calls.is_empty())
        && !has_choices
        && let Some(body) = dialect.mend(body, &kept.calls)
    {
        attach(&mut kept, body);
    }
    kept
}

/// The body with which `reply` answers `request`.
pub fn respond(request: &RawRequest, model: &str, reply: &Reply) -> Value {
    let raw = reply.content.raw.as_ref().map(|raw| raw.body.clone());
    let Some(dialect) = api_at(&request.path).map(dialect) else {
        return raw.unwrap_or_default();
    };
    let mut body = raw.unwrap_or_else(|| dialect.reply(&answer(request, model, reply)));
    if body["object"] == "response" {
        ECHOED.iter().for_each(|name| body[name] = request.body[name].clone());
        body["tools"] = body["tools"].as_array().cloned().unwrap_or_default().into();
    }
    body
}

fn answer(request: &RawRequest, model: &str, reply: &Reply) -> Answer {
    // A call that cannot be read stays in the text.
    let mut content = reply.content.clone();
    let unread = Vec::from_iter(content.calls.extract_if(.., |call| call.name().is_none()));
    content.text.extend(unread.iter().map(ToString::to_string));
    let history = request.expanded.as_ref().map_or(0, Vec::len);
    let said = ["messages", "input", "contents"].map(|list| &request.body[list]);
    let seed = Seed(digest(&content)).nth(history as u64).named(&json!(said).to_string());
    let mut answer = Answer::new(seed, &content);
    if reply.flaw == Some(Flaw::Filtered) {
        answer.ending = Ending::Filter;
    } else if reply.cut_off && answer.calls.is_empty() {
        answer.ending = Ending::TokenLimit;
    }
    let Reply { prompt_tokens, reply_tokens, .. } = *reply;
    Answer { model: model.to_owned(), prompt_tokens, reply_tokens, ..answer }
}
