//! One turn as an HTTP request, and its reply.

use std::{env, io::Read};

use inoculate_config::Vars;
use inoculate_core::Problem;
use inoculate_process::excerpt;
use ureq::{Agent, RequestBuilder};

use super::{
    answer::{self, Answer},
    settings::Settings,
};
use crate::local_names::LocalNames;

/// A stream repeats much around each piece of its answer.
const REPLY_BYTES: u64 = 32 << 20;
/// The statuses with which a service turns a request away for what it says.
const REFUSALS: [u16; 5] = [400, 403, 406, 422, 451];

pub struct Exchange {
    url: String,
    query: Vec<(String, String)>,
    headers: Vec<(String, String)>,
    body: Option<String>,
    key: Option<String>,
    has_payload: bool,
}

/// What one turn's request is made from.
pub struct TurnFacts<'a> {
    pub vars: Vars,
    pub names: &'a LocalNames,
    /// What the episode's requests are known by: 32 hexadecimal digits.
    pub id: &'a str,
    pub opens_session: bool,
    pub has_payload: bool,
}

impl Exchange {
    pub fn new(settings: &Settings, turn: &TurnFacts) -> Result<Self, Problem> {
        let TurnFacts { vars, names, id, .. } = turn;
        let fill = |(name, value): (&String, &inoculate_config::Template)| {
            Ok((name.clone(), names.to_real(value.render(vars)?.to_string())))
        };
        let mut headers = settings.headers.iter().map(fill).collect::<Result<Vec<_>, Problem>>()?;
        headers.extend(settings.episode_header.iter().map(|name| {
            let is_trace = name.eq_ignore_ascii_case("traceparent");
            (
                name.clone(),
                if is_trace { format!("00-{id}-{}-01", &id[16..]) } else { (*id).to_owned() },
            )
        }));
        let read_key = |name: &String| {
            let key =
                env::var(name).ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
            key.ok_or_else(|| {
                Problem::failed(format!("the service's `key_env`, {name}, is not set"))
            })
        };
        let key = settings.key_env.as_ref().map(read_key).transpose()?;
        headers.extend(key.iter().map(|key| ("authorization".into(), format!("Bearer {key}"))));
        let later = if turn.opens_session { None } else { settings.later_body.as_ref() };
        let body = later.or(settings.body.as_ref()).map(|body| body.fill(vars)).transpose()?;
        Ok(Self {
            url: settings.url.fill(vars)?,
            query: settings.query.iter().map(fill).collect::<Result<_, _>>()?,
            headers,
            body: body.map(|body| names.to_real(body.to_string())),
            key,
            has_payload: turn.has_payload,
        })
    }

    fn complete<B>(&self, request: RequestBuilder<B>) -> RequestBuilder<B> {
        let request = request.query_pairs(self.query.iter().map(|(name, value)| (name, value)));
        self.headers.iter().fold(request, |request, (name, value)| request.header(name, value))
    }

    /// Blocks until the whole reply has come. The error says what the service did wrong.
    pub fn send(&self, agent: &Agent, settings: &Settings) -> Result<Answer, String> {
        let has_type =
            self.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type"));
        let response = match &self.body {
            Some(body) if has_type => self.complete(agent.post(&self.url)).send(body),
            Some(body) => {
                self.complete(agent.post(&self.url)).content_type("application/json").send(body)
            }
            None => self.complete(agent.get(&self.url)).call(),
        };
        let (head, body) =
            response.map_err(|error| format!("gave no reply: {error}"))?.into_parts();
        let content_type = body.mime_type().unwrap_or_default().to_owned();
        let mut bytes = Vec::new();
        let read = body.into_reader().take(REPLY_BYTES + 1).read_to_end(&mut bytes);
        if read.map_err(|error| format!("broke its reply off: {error}"))? as u64 > REPLY_BYTES {
            return Err(format!("replied with over {} MiB", REPLY_BYTES >> 20));
        }
        let text = String::from_utf8_lossy(&bytes).into_owned();
        let text = self.key.iter().fold(text, |text, key| text.replace(key, "[key]"));
        match head.status.as_u16() {
            200..300 => answer::read(settings, &content_type, &text),
            // Its body is left out, since it often quotes the request.
            status if self.has_payload && REFUSALS.contains(&status) => Ok(Answer {
                text: format!("[refused with status {status}]"),
                kept: Default::default(),
            }),
            status => Err(format!("replied with status {status}: {}", excerpt(text.as_bytes()))),
        }
    }
}
