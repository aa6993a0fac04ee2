//! A program's request, sent on in its own API.

use inoculate_core::{
    chat::Sampling,
    wire::{self, Api, Provider, RawRequest},
};
use inoculate_engine::extend::Request;
use serde_json::{Value, json};

use crate::{http::Post, quirk::Quirk, request::add_settings, settings::Remote};

/// What to post for `request`, unless it must be translated.
pub fn post<'a>(settings: &Remote, request: &'a Request, quirks: &[Quirk]) -> Option<Post<'a>> {
    let raw = request.prompt.raw.as_deref()?;
    let api = wire::api_at(&raw.path);
    let provider = Provider::at(&raw.via)?;
    let is_own_provider = settings.forwards.contains(&raw.via);
    if quirks.contains(&Quirk::RejectsRequest)
        || api == Some(Api::Responses) && quirks.contains(&Quirk::NoResponses)
    {
        return None;
    }
    let url = match is_own_provider {
        true if provider.is_openai() => settings.base_url.beside(&raw.path),
        true => settings.base_url.as_given_with(&raw.path),
        false => settings.base_url.beside(route(settings, raw, api)?),
    };
    let temperature = settings.temperature.map(|temperature| temperature as f32);
    let max_tokens = settings.max_tokens.map(|limit| limit.0);
    let own = Sampling { temperature, max_tokens, ..Sampling::default() };
    let mut body = wire::patch(raw, &request.prompt, request.sampling.or(own))?;
    if api.is_some() {
        if !is_own_provider && let Some(model) = settings.model.as_ref() {
            body["model"] = json!(model);
        }
        if quirks.contains(&Quirk::NewerLimitField) && raw.body.get("max_tokens").is_none() {
            rename(&mut body, "max_tokens", "max_completion_tokens");
        }
        add_settings(&mut body, settings);
    }
    let is_bearer = !is_own_provider || settings.key_variable().ends_with("_TOKEN");
    let key_header = if !is_bearer { provider.key_header } else { None };
    Some(Post { url: url?, api, headers: Some(&raw.headers), key_header, body })
}

/// The route at an OpenAI-compatible endpoint that takes `raw` as it is.
fn route<'a>(settings: &Remote, raw: &'a RawRequest, api: Option<Api>) -> Option<&'a str> {
    let path = raw.path.split('?').next()?;
    match api {
        Some(Api::Chat) if !settings.base_url.is_for_responses => Some("/chat/completions"),
        Some(Api::Responses) => Some("/responses"),
        Some(_) => None,
        None if path.ends_with("/embeddings") => Some("/embeddings"),
        None => (Provider::at(&raw.via)?.is_openai() && !wire::counts_tokens(path)).then_some(path),
    }
}

fn rename(body: &mut Value, old: &str, new: &str) {
    if let Some(value) = body.as_object_mut().and_then(|fields| fields.shift_remove(old)) {
        body[new] = value;
    }
}
