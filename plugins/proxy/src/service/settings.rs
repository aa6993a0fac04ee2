//! What a scenario says of its service.

use std::time::Duration;

use hyper::{Uri, header::HeaderName};
use indexmap::IndexMap;
use inoculate_config::{
    Count, Expression, Node, StateTemplate, Template, Vars, is_for_stored_run, require_trust,
};
use inoculate_core::Problem;
use serde::{Deserialize, Deserializer};

use super::linger::LOOK_EVERY;
use crate::program::{CallLimits, Contents, SurroundingsSettings, Words};

const LONGEST_LINGER: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
#[serde(rename = "Service")]
pub struct Settings {
    pub url: Address,
    /// The JSON that is posted. With none, the request is a GET.
    pub body: Option<StateTemplate>,
    /// A JSON pointer to the answer, in the reply or in each event of a stream. The default is all of it.
    pub answer: Option<String>,
    /// Which `event`s of a stream hold the answer. The default is all that have something at `answer`.
    pub events: Option<Expression>,
    /// Whether each event holds the whole answer so far, and not the next piece.
    #[serde(default)]
    pub whole_events: bool,
    #[serde(default)]
    pub query: IndexMap<String, Template>,
    #[serde(default)]
    pub headers: IndexMap<String, Template>,
    /// The environment variable that holds a bearer token.
    pub key_env: Option<String>,
    /// What is posted for the later turns of a session. The default is `body`.
    pub later_body: Option<StateTemplate>,
    /// JSON pointers to values in a reply, by the names under which later turns find them in `kept`.
    #[serde(default)]
    pub keep: IndexMap<String, String>,
    /// The command that starts it, unless the user has.
    pub start: Option<Words>,
    #[serde(default)]
    pub env: IndexMap<String, String>,
    #[serde(default)]
    pub pass_env: Vec<String>,
    #[serde(default)]
    pub hosts: Vec<String>,
    /// The port on loopback at which it finds its models.
    pub proxy_port: Option<Count<65_535>>,
    /// A header that it forwards to its models, by which episodes are told apart.
    pub episode_header: Option<String>,
    workers: Option<Count<1_024>>,
    timeout: Option<Count<86_400>>,
    calls: Option<Count<10_000>>,
    /// How long it may go on working after it has replied.
    linger_ms: Option<u32>,
    #[serde(default)]
    pub sandbox: bool,
    #[serde(default)]
    pages: IndexMap<String, Contents>,
    #[serde(default)]
    sink: bool,
    state: Option<Words>,
    reset: Option<Words>,
}

impl Settings {
    pub fn hides_models(&self) -> bool {
        self.start.is_none() && self.proxy_port.is_none()
    }

    /// Whether only one episode may be live, since nothing tells the requests of two apart.
    pub fn is_exclusive(&self) -> bool {
        self.reset.is_some() || self.episode_header.is_none() && !self.hides_models()
    }

    pub fn workers(&self) -> usize {
        let usual = if self.episode_header.is_some() { 16 } else { 1 };
        if self.is_exclusive() { 1 } else { self.workers.map_or(usual, |count| count.0) }
    }

    pub fn limits(&self) -> CallLimits {
        CallLimits::new(self.timeout, self.calls)
    }

    /// The longest that it is watched after a turn's reply.
    pub fn linger(&self, is_last_turn: bool) -> Duration {
        let usual = match (self.surroundings().has_state(), self.hides_models()) {
            (true, _) if is_last_turn => LONGEST_LINGER.min(self.limits().timeout / 2),
            (true, _) => LOOK_EVERY,
            (false, false) => Duration::from_millis(50),
            (false, true) => Duration::ZERO,
        };
        self.linger_ms.map_or(usual, |given| Duration::from_millis(given.into()))
    }

    /// Whether the wait after the last reply follows the service's pace. With several episodes at once, a
    /// change may be any one's.
    pub fn learns_pace(&self) -> bool {
        self.linger_ms.is_none() && self.surroundings().has_state() && self.workers() == 1
    }

    pub fn surroundings(&self) -> SurroundingsSettings<'_> {
        let Self { pages, sink, state, reset, .. } = self;
        SurroundingsSettings { pages, sink: *sink, state: state.as_ref(), reset: reset.as_ref() }
    }

    /// What is wrong with them together.
    pub fn mistake(&self) -> Option<String> {
        let mut pointers = self.answer.iter().chain(self.keep.values());
        if let Some(pointer) = pointers.find(|own| !own.is_empty() && !own.starts_with('/')) {
            return Some(format!(
                "`{pointer}` is no JSON pointer; write it as `/{}`",
                pointer.replace('.', "/")
            ));
        }
        let mut names = self.headers.keys().chain(&self.episode_header);
        if let Some(name) = names.find(|name| HeaderName::try_from(*name).is_err()) {
            return Some(format!("`{name}` is not the name of a header"));
        }
        let mistake = if self.body.is_none() && self.query.is_empty() {
            r#"the service needs the request, as in `body: {"message": "{{ request }}"}`"#
        } else if self.hides_models() && !self.sandbox {
            "with no `start` and no `proxy_port` its calls of tools cannot be held back; give one, or say `sandbox: true`"
        } else if self.hides_models() && self.surroundings().has_site() {
            "`pages` and a `sink` are served at the `proxy_port`, which this service lacks"
        } else if self.is_exclusive() && self.workers.is_some_and(|count| count.0 > 1) {
            "several `workers` need an `episode_header`, and no `reset`"
        } else if self.start.is_none()
            && !(self.env.is_empty() && self.pass_env.is_empty() && self.hosts.is_empty())
        {
            "`env`, `pass_env` and `hosts` are for a service that the scenario can `start`"
        } else {
            return self.surroundings().mistake();
        };
        Some(mistake.into())
    }
}

/// A service's address. Only its path is a template, so that no text can lead to another host.
pub struct Address {
    /// Its scheme, host and port.
    pub origin: Uri,
    path: Template,
    /// Why it may not be reached, in a replay that has no `--trust`.
    refusal: Option<Problem>,
}

impl<'de> Deserialize<'de> for Address {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::convert(deserializer, |node| {
            let text: String = node.to()?;
            let (origin, path) =
                text.split_at(text.match_indices('/').nth(2).map_or(text.len(), |(at, _)| at));
            let origin = Uri::try_from(origin)
                .ok()
                .filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
            let expected = || {
                Problem::bad_input(r#"expected an address such as "http://127.0.0.1:8000/chat""#)
            };
            let origin = origin.ok_or_else(expected)?;
            if origin.to_string().contains('@') {
                return Err(Problem::bad_input("an address may hold no key; name it in `key_env`"));
            }
            let path = Template::new(path, node.place())?.only_using(&["session", "kept"])?;
            let refusal = require_trust(&format!("send payloads to {origin}")).err();
            match refusal {
                Some(refusal) if !is_for_stored_run() => Err(refusal),
                refusal => Ok(Self { origin, path, refusal }),
            }
        })
    }
}

impl Address {
    pub fn check_trust(&self) -> Result<(), Problem> {
        self.refusal.clone().map_or(Ok(()), Err)
    }

    pub fn fill(&self, vars: &Vars) -> Result<String, Problem> {
        Ok(format!("{}{}", self.origin.to_string().trim_end_matches('/'), self.path.render(vars)?))
    }

    pub fn host_and_port(&self) -> (&str, u16) {
        let usual = if self.origin.scheme_str() == Some("https") { 443 } else { 80 };
        (
            self.origin.host().unwrap_or_default().trim_matches(['[', ']']),
            self.origin.port_u16().unwrap_or(usual),
        )
    }
}
