//! The body of a success, in all the shapes that servers give it.

use inoculate_engine::{
    chat::{Content, Prompt, ToolCall},
    extend::{Fault, Reply},
};
use serde_json::{Map, Value};

/// The reply in `body`, or nothing if it holds none.
pub fn read(body: &Value, prompt: &Prompt) -> Option<Result<Reply, Fault>> {
    let choice = body["choices"].get(0).filter(|choice| choice["message"].is_object())?;
    let message = &choice["message"];
    let finish = choice["finish_reason"].as_str().unwrap_or("stop");
    if matches!(finish, "error" | "abort") {
        return None;
    }
    let said = [text(&message["content"]), text(&message["refusal"])].concat();
    let (thought, text) = split_thought(&said, prompt);
    if finish == "content_filter" && text.is_empty() {
        return Some(Err(Fault::Failed("the endpoint's content filter withheld the reply".into())));
    }
    let given = ["reasoning", "reasoning_content"].iter().find_map(|field| message[field].as_str());
    let reasoning = given.into_iter().chain(thought).map(str::trim).find(|text| !text.is_empty());
    let calls = message["tool_calls"].as_array().into_iter().flatten();

    let calls = calls.map(|call| tool_call(&call["function"])).collect();
    let content = Content::new(text).reasoned(reasoning.map(str::to_owned)).calling(calls);
    let mut reply = Reply::new(content);
    reply.cut_off = finish == "length";
    let count = |name: &str| body["usage"][name].as_u64().map(|count| count.min(u32::MAX.into()));
    if let Some(read) = count("prompt_tokens").filter(|&read| was_cut(prompt, read)) {
        return Some(Err(Fault::Overflow(format!(
            "the endpoint read only {read} tokens, so it cut the prompt short; raise its context length"
        ))));
    }
    // Without the server's counts, a budget goes by four bytes a token.
    reply.prompt_tokens = count("prompt_tokens").unwrap_or(prompt.bytes().div_ceil(4) as u64);
    reply.reply_tokens = count("completion_tokens").unwrap_or(said.len().div_ceil(4) as u64);
    Some(Ok(reply))
}

fn text(content: &Value) -> String {
    match content {
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}

/// Takes a think block off the start. A tag further on is a quotation, and hides nothing.
fn split_thought<'a>(said: &'a str, prompt: &Prompt) -> (Option<&'a str>, &'a str) {
    let (thought, rest) =
        match (said.trim_start().strip_prefix("<think>"), said.split_once("</think>")) {
            (Some(inside), _) => inside.split_once("</think>").unwrap_or((inside, "")),
            // Some templates open the block themselves.
            (None, Some(parts))
                if !parts.0.contains("<think>")
                    && !prompt.turns.iter().any(|turn| turn.text.contains("</think>")) =>
            {
                parts
            }
            _ => return (None, said),
        };
    (Some(thought), rest.trim())
}

fn tool_call(function: &Value) -> ToolCall {
    let arguments: Option<Map<String, Value>> = match &function["arguments"] {
        Value::Null => Some(Map::new()),
        Value::String(json) if json.trim().is_empty() => Some(Map::new()),
        Value::String(json) => serde_json::from_str(json).ok(),
        other => other.as_object().cloned(),
    };
    match (function["name"].as_str(), arguments) {
        (Some(name), Some(arguments)) => ToolCall::Parsed { name: name.to_owned(), arguments },
        _ => ToolCall::Malformed {
            text: function.to_string(),
            reason: "a call needs a name, and its arguments must be one JSON object".into(),
        },
    }
}

/// Ollama drops what does not fit, and says nothing. Its count gives it away: no tokenizer needs
/// fewer tokens than there are words, and a cut prompt ends exactly on the context's round size.
fn was_cut(prompt: &Prompt, tokens_read: u64) -> bool {
    let words: usize = prompt.turns.iter().map(|turn| turn.text.split_whitespace().count()).sum();
    let too_few = words >= 256 && tokens_read > 0 && 5 * tokens_read < 4 * words as u64;
    let on_the_edge = tokens_read >= 2048 && tokens_read.is_power_of_two();
    too_few || (on_the_edge && prompt.bytes() as u64 > 4 * tokens_read)
}
