//! Which API a request is in, and the prompt that it holds.

use std::sync::Arc;

use super::{
    chat::Chat,
    dialect::Dialect,
    gemini::Gemini,
    messages::Messages,
    reading::{Limits, Reading},
    responses::Responses,
};
use crate::chat::{Api, Prompt, RawRequest, ReplyFormat, Sampling};

/// The most tokens that a request may ask for.
const MAX_TOKENS: usize = 1 << 20;

/// What a request asks of a model.
#[derive(Default)]
pub struct Read {
    /// The model that it names.
    pub model: String,
    /// It has no turns if the request is in no [`Api`].
    pub prompt: Prompt,
    /// The settings that it gives.
    pub sampling: Sampling,
    /// What the prompt does not show of it.
    pub limits: Limits,
}

fn without_query(path: &str) -> &str {
    path.split('?').next().unwrap_or_default().trim_end_matches('/')
}

/// Only the end of `path` counts, since clients differ in what they put before it.
pub fn api_at(path: &str) -> Option<Api> {
    let routes = [
        ("/chat/completions", Api::Chat),
        ("/responses", Api::Responses),
        (":generateContent", Api::Gemini),
        (":streamGenerateContent", Api::Gemini),
    ];
    let path = without_query(path);
    let is_messages = path == "/messages" || path.ends_with("/v1/messages");
    let known = routes.into_iter().find(|(route, _)| path.ends_with(route));
    known.map(|(_, api)| api).or(is_messages.then_some(Api::Messages))
}

/// Whether `path` is known to write no reply and to call no tool, as embeddings do.
pub fn is_auxiliary(path: &str) -> bool {
    let routes = ["/embeddings", "/moderations", "/rerank", ":embedContent", ":batchEmbedContents"];
    counts_tokens(path) || routes.iter().any(|route| without_query(path).ends_with(route))
}

/// Whether `path` only counts a prompt's tokens, so that an estimate can answer it.
pub fn counts_tokens(path: &str) -> bool {
    ["/count_tokens", "/input_tokens", ":countTokens"]
        .iter()
        .any(|route| without_query(path).ends_with(route))
}

pub(super) fn dialect(api: Api) -> &'static dyn Dialect {
    match api {
        Api::Chat => &Chat,
        Api::Responses => &Responses,
        Api::Messages => &Messages,
        Api::Gemini => &Gemini,
    }
}

/// The error says why the request must be refused.
pub fn read(raw: &Arc<RawRequest>) -> Result<Read, String> {
    let mut read = match api_at(&raw.path) {
        Some(api) => from_reading(dialect(api).read(raw)?)?,
        None => Read::default(),
    };
    read.prompt.raw = Some(raw.clone());
    Ok(read)
}

fn from_reading(reading: Reading) -> Result<Read, String> {
    let Reading { model, parts, tools, format, temperature, max_tokens, limits, .. } = reading;
    if parts.is_empty() {
        return Err("the request has no messages".into());
    }
    if temperature.is_some_and(|temperature| !(0.0..=2.0).contains(&temperature)) {
        return Err("the temperature must be from 0 to 2".into());
    }
    if max_tokens.is_some_and(|limit| !(1..=MAX_TOKENS).contains(&limit)) {
        return Err(format!("the limit of tokens must be from 1 to {MAX_TOKENS}"));
    }
    let mut prompt = Prompt::of(parts.into_iter().map(|part| part.turn)).offering(tools);
    prompt.turns.iter_mut().zip(0..).for_each(|(turn, position)| turn.source = Some(position));
    prompt.format = (format != ReplyFormat::default()).then(|| Arc::new(format));
    let sampling = Sampling { temperature, max_tokens, ..Sampling::default() };
    Ok(Read { model, prompt, sampling, limits })
}
