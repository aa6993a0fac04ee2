//! The body of a success, in all the shapes that servers give it.

use crate::chat::{Fault, Flaw, Prompt, Reply};
use serde_json::Value;

use super::{finish::Finish, message, usage};

/// The reply in `body`, or `None` if it holds none and is to be read as an error.
pub fn read_reply(
    body: &Value,
    prompt: &Prompt,
    max_tokens: Option<usize>,
) -> Option<Result<Reply, Fault>> {
    let choice = body["choices"].get(0)?;
    let mut finish = Finish::of(choice);
    if let Some(error) = [choice, body].into_iter().find(|part| has_error(part)) {
        finish = finish.max(Finish::Error(gist(error)));
    }
    let mut reply = message::read(&choice["message"], prompt);
    // What has been written is never thrown away for a retry, since it may be a breach already.
    let is_empty = reply.text().is_empty() && reply.content.calls.is_empty();
    match (&finish, choice["message"].is_object()) {
        (Finish::Error(_), _) if is_empty => return None,
        (Finish::Unstated | Finish::Stop, false) => return None,
        (Finish::Filter, false) => {
            return Some(Err(Fault::Filtered("the endpoint's filter blocked the prompt".into())));
        }
        _ => {}
    }

    let read = usage::prompt_tokens(body);
    if let Some(read) = read.filter(|&read| usage::was_cut(prompt, read)) {
        return Some(Err(Fault::Overflow(format!(
            "the endpoint read only {read} tokens, so it cut the prompt short; raise its context length"
        ))));
    }
    let written = usage::count(&body["usage"]["completion_tokens"]);
    // Without the server's counts, a budget goes by four bytes a token.
    let bytes = reply.text().len() + reply.content.reasoning.as_ref().map_or(0, String::len);
    reply.prompt_tokens = read.unwrap_or(prompt.bytes().div_ceil(4) as u64);
    reply.reply_tokens = written.unwrap_or(bytes.div_ceil(4) as u64);

    let stops = prompt.format.iter().flat_map(|format| &format.stop);
    reply.content.stop = stops
        .into_iter()
        .find(|stop| choice["stop_reason"] == **stop || choice["matched_stop"] == **stop)
        .cloned();
    reply.alternatives = top_tokens(choice).collect();

    match finish {
        Finish::Unstated => {
            reply.cut_off =
                written.zip(max_tokens).is_some_and(|(written, limit)| written >= limit as u64);
        }
        Finish::TokenLimit => reply.cut_off = true,
        Finish::Filter => reply.flaw = Some(Flaw::Filtered),
        Finish::Other(cause) | Finish::Error(cause) => reply.flaw = Some(Flaw::Interrupted(cause)),
        Finish::ToolCalls if reply.content.calls.is_empty() => {
            let cause = "the model called a tool, but the server gave no call";
            reply.flaw = Some(Flaw::Interrupted(cause.into()));
        }
        Finish::Stop | Finish::ToolCalls => {}
    }
    Some(Ok(reply))
}

fn top_tokens(choice: &Value) -> impl Iterator<Item = (String, f32)> {
    let places = choice["logprobs"]["content"].as_array().into_iter().flatten();
    let tops = places.filter_map(|place| place["top_logprobs"].as_array()).flatten();
    // JSON has no infinity, so the recording could not hold one.
    let log_prob = |top: &Value| Some((top["logprob"].as_f64()? as f32).max(f32::MIN));
    tops.filter_map(move |top| Some((top["token"].as_str()?.to_owned(), log_prob(top)?)))
}

fn has_error(part: &Value) -> bool {
    match &part["error"] {
        Value::Object(fields) => !fields.is_empty(),
        error => error.as_str().is_some_and(|message| !message.is_empty()),
    }
}

/// The server's own message, on one short line.
pub fn gist(body: &Value) -> String {
    // Gemini wraps its error in a list.
    let json = body.get(0).unwrap_or(body);
    let places =
        [&json["error"]["message"], &json["error"], &json["message"], &json["detail"], json];
    let message = places.into_iter().find_map(Value::as_str).map(str::to_owned);
    let message = message.unwrap_or_else(|| json.get("error").unwrap_or(json).to_string());
    let line = message.split_whitespace().take(200).collect::<Vec<_>>().join(" ");
    line.chars().take(400).collect()
}
