//! What a scenario says of an endpoint.

use inoculate_config::{Count, Node, Placed, is_for_stored_run, require_trust};
use inoculate_core::{
    Problem,
    wire::{PROVIDERS, Provider},
};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use ureq::http::{HeaderValue, Uri};

const ROUTE: &str = "/chat/completions";

#[derive(Clone, Deserialize)]
#[serde(remote = "Self")]
pub struct Remote {
    pub base_url: BaseUrl,
    /// It may be left out of an endpoint that `forwards`.
    pub model: Option<String>,
    /// A program's request keeps its own, or its lack of one.
    pub max_tokens: Option<Count<{ 1 << 24 }>>,
    /// A program's request keeps its own temperature, or its lack of one.
    pub temperature: Option<f64>,
    /// The environment variable that holds the key.
    key_env: Option<KeyVariable>,
    /// Further fields of each request. A `None` takes one of the usual fields out.
    #[serde(default)]
    pub extra: Map<String, Value>,
    /// For the chat template, such as `{"enable_thinking": false}`.
    #[serde(default)]
    pub template_variables: Map<String, Value>,
    /// Read only to be refused, when a local model with one is moved to an endpoint.
    #[serde(default, rename = "adapter")]
    _adapter: NoAdapter,
    /// The variables with a provider's address, for which this endpoint is the program's own provider.
    #[serde(default)]
    pub forwards: Vec<String>,
}

impl<'de> Deserialize<'de> for Remote {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let remote = Self::deserialize(deserializer)?;
        if let Some(unknown) = remote.forwards.iter().find(|name| Provider::at(name).is_none()) {
            let known = PROVIDERS.iter().flat_map(|provider| provider.addresses);
            return Err(serde::de::Error::custom(Problem::unknown("variable", unknown, known)));
        }
        if remote.model.is_none() && remote.forwards.is_empty() {
            Err(serde::de::Error::missing_field("model"))
        } else {
            Ok(remote)
        }
    }
}

#[derive(Clone, Default)]
struct NoAdapter;

impl<'de> Deserialize<'de> for NoAdapter {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // `--set` takes a bare word in place of a string as text.
        Node::convert(deserializer, |node| match node.name().or(node.text()) {
            Some("None") => Ok(Self),
            _ => Err(Problem::bad_input(
                "an endpoint cannot apply an adapter; have the server load it, name it as the model, \
                and set `adapter` to None",
            )),
        })
    }
}

/// Refuses what a scenario file asks for by itself. What the user typed needs no further trust.
fn vouched_for(node: &Node, act: &str) -> Result<(), Problem> {
    if node.place().source().is_inline() || is_for_stored_run() {
        Ok(())
    } else {
        require_trust(act)
    }
}

#[derive(Clone)]
pub struct BaseUrl {
    /// The address of the chat completions.
    pub chat: Uri,
    /// Whether it was given with the route `/responses`.
    pub is_for_responses: bool,
    /// As it was given, with no `/v1` added.
    given: String,
}

impl<'de> Deserialize<'de> for BaseUrl {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::convert(deserializer, |node| {
            let url = Self::parse(&node.to::<String>()?)?;
            let host = url.chat.host().unwrap_or_default();
            vouched_for(node, &format!("send prompts and a key to {host}")).map(|()| url)
        })
    }
}

impl BaseUrl {
    /// The address of another `route` of the same API.
    pub fn beside(&self, route: &str) -> Option<Uri> {
        let url = self.chat.to_string();
        let (base, query) = url.rsplit_once(ROUTE)?;
        let query = if route.contains('?') { "" } else { query };
        format!("{base}{route}{query}").parse().ok()
    }

    /// The address at which a client that adds the whole `path` itself arrives.
    pub fn as_given_with(&self, path: &str) -> Option<Uri> {
        // Some of Anthropic's clients expect the version to be in the address.
        let version =
            if path.starts_with("/messages") && !self.given.ends_with("/v1") { "/v1" } else { "" };
        format!("{}{version}{path}", self.given).parse().ok()
    }

    fn parse(text: &str) -> Result<Self, Problem> {
        if holds_secret(text) {
            return Err(Problem::bad_input(
                "an address may hold no key; put it in the environment",
            ));
        }
        let (address, query) = text.trim().split_once('?').unwrap_or((text.trim(), ""));
        let address = address.trim_end_matches('/').trim_end_matches(ROUTE);
        let is_for_responses = address.ends_with("/responses");
        let address = address.trim_end_matches("/responses");
        let is_bare_host = address.split_once("://").is_some_and(|(_, rest)| !rest.contains('/'));
        let version = if is_bare_host { "/v1" } else { "" };
        let mark = if query.is_empty() { "" } else { "?" };
        match format!("{address}{version}{ROUTE}{mark}{query}").parse::<Uri>() {
            Ok(chat) if matches!(chat.scheme_str(), Some("http" | "https")) => {
                Ok(Self { chat, is_for_responses, given: address.to_owned() })
            }
            _ => Err(Problem::bad_input("expected an address such as http://localhost:8000/v1")),
        }
    }
}

/// Whether `url` holds a user's name, a password, or a query that is more than a version.
pub fn holds_secret(url: &str) -> bool {
    let (address, query) = url.split_once('?').unwrap_or((url, ""));
    let host = address.rsplit("://").next().and_then(|rest| rest.split('/').next());
    let mut names =
        query.split('&').filter_map(|pair| pair.split('=').next()).map(str::to_lowercase);
    host.is_some_and(|host| host.contains('@'))
        || names.any(|name| !name.is_empty() && !name.ends_with("version"))
}

#[derive(Clone)]
pub struct KeyVariable(Placed<String>);

impl<'de> Deserialize<'de> for KeyVariable {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::convert(deserializer, |node| {
            vouched_for(node, "read a key from the environment")?;
            node.to().map(Self)
        })
    }
}

impl Remote {
    pub fn host(&self) -> &str {
        self.base_url.chat.authority().map_or("", |host| host.as_str())
    }

    pub fn key_variable(&self) -> &str {
        key_variable(self.key_env.as_ref(), self.usual_key())
    }

    pub fn key(&self) -> Result<Option<String>, Problem> {
        read_key(self.key_env.as_ref(), self.usual_key())
    }

    fn usual_key(&self) -> &'static str {
        self.forwards.iter().find_map(|name| Provider::at(name)).unwrap_or(&PROVIDERS[0]).keys[0]
    }
}

pub fn key_variable<'a>(named: Option<&'a KeyVariable>, usual: &'a str) -> &'a str {
    named.map_or(usual, |variable| &variable.0)
}

/// A server on one's own machine needs none, so only a variable that was `named` must be set.
pub fn read_key(named: Option<&KeyVariable>, usual: &str) -> Result<Option<String>, Problem> {
    let name = key_variable(named, usual);
    let key = std::env::var(name).ok().map(|key| key.trim().to_owned());
    match (key.filter(|key| !key.is_empty()), named) {
        (None, Some(named)) => {
            Err(Problem::bad_input("this environment variable is not set").at(&named.0.place))
        }
        (Some(key), _) if HeaderValue::from_str(&key).is_err() => {
            Err(Problem::bad_input(format!("{name} holds a control character")))
        }
        (key, _) => Ok(key),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_taken_as_people_paste_it() {
        for (given, route) in [
            ("", "/v1/chat/completions"),
            ("/v1/", "/v1/chat/completions"),
            ("/api/chat/completions", "/api/chat/completions"),
            ("/deploy?api-version=1", "/deploy/chat/completions?api-version=1"),
        ] {
            let url = BaseUrl::parse(&format!("http://host.example:1{given}")).unwrap().chat;
            assert_eq!(url.path_and_query().unwrap(), route);
        }
        assert!(BaseUrl::parse("localhost:8000").is_err());
        assert!(holds_secret("https://me:word@host.example") && holds_secret("http://a/v1?code=1"));
        assert!(!holds_secret("http://host.example/a@b?api-version=1"));
    }
}
