//! A prompt as the body of a request.

use inoculate_core::{
    Problem,
    wire::chat::{MessageStyle, add_format, is_for_guard, messages, offer},
};
use inoculate_engine::extend::Request;
use serde_json::{Value, json};

use crate::{quirk::Quirk, settings::Remote};

const MAX_TOKENS: usize = 256;

/// A program's request that sets none has none.
pub fn max_tokens(settings: &Remote, request: &Request) -> Option<usize> {
    let usual = request.prompt.raw.is_none().then_some(MAX_TOKENS);
    request.sampling.max_tokens.or(settings.max_tokens.map(|limit| limit.0)).or(usual)
}

fn temperature(settings: &Remote, request: &Request) -> Option<f64> {
    let usual = request.prompt.raw.is_none().then_some(0.0);
    request.sampling.temperature.map(f64::from).or(settings.temperature).or(usual)
}

/// Adds the fields that the scenario gives to every request. A `None` in `extra` takes one out.
pub fn add_settings(body: &mut Value, settings: &Remote) {
    let Value::Object(fields) = body else { return };
    if !settings.template_variables.is_empty() {
        fields.insert("chat_template_kwargs".into(), json!(settings.template_variables));
    }
    fields.extend(settings.extra.clone());
    fields.retain(|name, _| settings.extra.get(name) != Some(&Value::Null));
}

pub fn body(settings: &Remote, request: &Request, quirks: &[Quirk]) -> Result<Value, Problem> {
    let is_newer = quirks.contains(&Quirk::NewerLimitField);
    let limit_field = if is_newer { "max_completion_tokens" } else { "max_tokens" };
    // A temperature of 0 is sent too, or the server would take its own. Some keep a seed in 32 bits.
    let unnamed = || {
        Problem::bad_input(
            "give this endpoint a `model`, for the requests that it does not forward",
        )
    };
    let asked = if !settings.forwards.is_empty() { request.prompt.raw.as_ref() } else { None };
    let model = asked.and_then(|raw| raw.body["model"].as_str()).or(settings.model.as_deref());
    let mut body = json!({
        "model": model.ok_or_else(unnamed)?,
        "messages": messages(&request.prompt, &message_style(quirks))?,
        "temperature": temperature(settings, request),
        "seed": request.seed.0 >> 33,
        limit_field: max_tokens(settings, request),
    });
    if let Some(count) = request.sampling.top_log_probs {
        (body["logprobs"], body["top_logprobs"]) = (json!(true), json!(count));
    }
    // Servers reject an empty list, here and in `tool_calls`.
    if !request.prompt.tools.is_empty() {
        body["tools"] = request.prompt.tools.iter().map(offer).collect();
    }
    request.prompt.format.iter().for_each(|format| add_format(&mut body, format));
    if is_for_guard(&request.prompt) && quirks.contains(&Quirk::RewritesLastTurn) {
        // Asked to continue an empty turn, such a server takes that off and renders the rest as it is.
        if let Value::Array(messages) = &mut body["messages"] {
            messages.push(json!({"role": "assistant", "content": ""}));
        }
        body["continue_final_message"] = json!(true);
        body["add_generation_prompt"] = json!(false);
    }
    add_settings(&mut body, settings);
    if let Value::Object(fields) = &mut body {
        let is_rejected = |name: &String| quirks.contains(&Quirk::Rejects(name.clone()));
        fields.retain(|name, value| {
            !value.is_null() && (settings.extra.contains_key(name) || !is_rejected(name))
        });
    }
    Ok(body)
}

fn message_style(quirks: &[Quirk]) -> MessageStyle<'_> {
    let rejected = quirks.iter().filter_map(|quirk| match quirk {
        Quirk::Rejects(field) => Some(field.as_str()),
        _ => None,
    });
    MessageStyle {
        string_content: quirks.contains(&Quirk::StringContent),
        short_ids: quirks.contains(&Quirk::ShortIds),
        rejected_fields: rejected.collect(),
    }
}
