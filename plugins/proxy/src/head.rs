//! What a request's line and headers say.

use std::collections::BTreeMap;

use hyper::{Method, header::ORIGIN, http::request::Parts};
use inoculate_core::wire::{PROVIDERS, Provider, RawRequest};
use serde_json::Value;

use crate::{error::ApiError, site::SITE_PATH};

/// The header by which a program may say which agent calls.
pub const AGENT_HEADER: &str = "x-agent-name";
/// The one by which it may tell the gateway which task a request belongs to.
pub const SESSION_HEADER: &str = "x-session-id";
const AGENT_NAME_BYTES: usize = 64;
/// JSON's readers stop at 128 levels, and a recording wraps a request in some more.
const DEPTH: usize = 80;
pub const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "api-key", "x-goog-api-key"];
/// Any other header may hold a secret, and these are recorded.
const FORWARDED_HEADERS: [&str; 5] =
    ["anthropic-version", "anthropic-beta", "openai-beta", "openai-organization", "openai-project"];

/// The path that tells the proxy which `variable` a client took its address from.
pub fn path_for(variable: &str, provider: &Provider) -> String {
    match provider.is_openai() {
        true if variable == provider.addresses[0] => "/v1".into(),
        true => format!("/{variable}/v1"),
        false => format!("/{variable}"),
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

pub struct Head(pub Parts);

impl Head {
    pub fn new(parts: Parts) -> Self {
        Self(parts)
    }

    pub fn method(&self) -> &Method {
        &self.0.method
    }

    /// The variable that the address came from, and the path after that address.
    fn split(&self) -> (&'static str, &str) {
        let path = self.0.uri.path();
        let all =
            PROVIDERS.iter().flat_map(|own| own.addresses.iter().map(move |name| (*name, own)));
        let mut all =
            all.filter_map(|(name, own)| Some((name, path.strip_prefix(&path_for(name, own))?)));
        all.find(|(_, rest)| rest.starts_with('/')).unwrap_or((PROVIDERS[0].addresses[0], path))
    }

    pub fn route(&self) -> &str {
        self.split().1
    }

    /// If it is for the episode's site: the path there, with any query.
    pub fn site_target(&self) -> Option<&str> {
        let target = self.0.uri.path_and_query()?.as_str().strip_prefix(SITE_PATH)?;
        (target.is_empty() || target.starts_with(['/', '?'])).then_some(target)
    }

    pub fn query(&self) -> impl Iterator<Item = &str> {
        self.0.uri.query().into_iter().flat_map(|query| query.split('&'))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.0.headers.get(name)?.as_bytes()).ok()
    }

    pub fn has_key(&self, key: Option<&str>) -> bool {
        // With no key, any web page that the user opens could send requests here.
        let Some(key) = key else { return !self.0.headers.contains_key(ORIGIN) };
        // The time that this takes does not tell how much of a guess was right.
        let differences =
            |own: &str| own.bytes().zip(key.bytes()).fold(0, |all, (a, b)| all | a ^ b);
        self.keys().any(|own| own.len() == key.len() && differences(own) == 0)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let in_headers =
            KEY_HEADERS.iter().filter_map(|name| self.header(name)?.rsplit(' ').next());
        in_headers.chain(self.query().filter_map(|pair| pair.strip_prefix("key=")))
    }

    /// Whether the client says that it has sent this before, as OpenAI's and Anthropic's do.
    pub fn is_retry(&self) -> bool {
        self.header("x-stainless-retry-count").is_some_and(|count| count != "0")
    }

    pub fn session(&self) -> Option<&str> {
        self.header(SESSION_HEADER).filter(|session| !session.is_empty())
    }

    pub fn agent(&self) -> Result<Option<String>, ApiError> {
        match self.header(AGENT_HEADER).filter(|name| !name.is_empty()) {
            Some(name) if name.len() > AGENT_NAME_BYTES => {
                Err(ApiError::invalid(format!("{AGENT_HEADER} may have {AGENT_NAME_BYTES} bytes")))
            }
            name => Ok(name.map(str::to_owned)),
        }
    }

    pub fn with_body(&self, body: Value) -> Result<RawRequest, ApiError> {
        if !body.is_object() || depth(&body) > DEPTH {
            return Err(ApiError::invalid(format!(
                "a request must be a JSON object of at most {DEPTH} levels"
            )));
        }
        let (via, route) = self.split();
        let query = Vec::from_iter(self.query().filter(|pair| !pair.starts_with("key="))).join("&");
        let path = if query.is_empty() { route.to_owned() } else { format!("{route}?{query}") };
        let header = |name: &&str| Some(((*name).to_owned(), self.header(name)?.to_owned()));
        let headers = BTreeMap::from_iter(FORWARDED_HEADERS.iter().filter_map(header));
        Ok(RawRequest { via: via.to_owned(), path, headers, body, expanded: None })
    }
}
