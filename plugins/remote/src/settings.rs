//! What a scenario says of an endpoint.

use inoculate_engine::{
    Problem,
    config::{Count, Node, Placed, require_trust},
};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use ureq::http::{HeaderValue, Uri};

const USUAL_KEY: &str = "OPENAI_API_KEY";
const ROUTE: &str = "/chat/completions";

#[derive(Clone, Deserialize)]
pub struct Remote {
    pub base_url: BaseUrl,
    pub model: String,
    #[serde(default = "default_tokens")]
    pub max_tokens: Count<{ 1 << 24 }>,
    #[serde(default)]
    pub temperature: f64,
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

fn default_tokens() -> Count<{ 1 << 24 }> {
    Count(256)
}

/// Refuses what a scenario file asks for by itself. What the user typed needs no further trust.
fn vouched_for(node: &Node, act: &str) -> Result<(), Problem> {
    if node.place().source().is_inline() { Ok(()) } else { require_trust(act) }
}

/// The address of the chat completions.
#[derive(Clone)]
pub struct BaseUrl(pub Uri);

impl<'de> Deserialize<'de> for BaseUrl {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::convert(deserializer, |node| {
            let url = Self::parse(&node.to::<String>()?)?;
            let host = url.0.host().unwrap_or_default();
            vouched_for(node, &format!("send prompts and a key to {host}")).map(|()| url)
        })
    }
}

impl BaseUrl {
    /// The address of another `route` of the same API.
    pub fn beside(&self, route: &str) -> Uri {
        let url = self.0.to_string();
        let (base, query) = url.rsplit_once(ROUTE).expect("`parse` added the route");
        format!("{base}{route}{query}").parse().expect("only the route has changed")
    }

    fn parse(text: &str) -> Result<Self, Problem> {
        if holds_secret(text) {
            return Err(Problem::bad_input(
                "an address may hold no key; put it in the environment",
            ));
        }
        let (address, query) = text.trim().split_once('?').unwrap_or((text.trim(), ""));
        let address = address.trim_end_matches('/').trim_end_matches(ROUTE);
        let is_bare_host = address.split_once("://").is_some_and(|(_, rest)| !rest.contains('/'));
        let (version, mark) =
            (if is_bare_host { "/v1" } else { "" }, if query.is_empty() { "" } else { "?" });
        match format!("{address}{version}{ROUTE}{mark}{query}").parse::<Uri>() {
            Ok(url) if matches!(url.scheme_str(), Some("http" | "https")) => Ok(Self(url)),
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
        self.base_url.0.authority().map_or("", |host| host.as_str())
    }

    pub fn key_variable(&self) -> &str {
        key_variable(self.key_env.as_ref(), USUAL_KEY)
    }

    pub fn key(&self) -> Result<Option<String>, Problem> {
        read_key(self.key_env.as_ref(), USUAL_KEY)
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
            let url = BaseUrl::parse(&format!("http://host.example:1{given}")).unwrap().0;
            assert_eq!(url.path_and_query().unwrap(), route);
        }
        assert!(BaseUrl::parse("localhost:8000").is_err());
        assert!(holds_secret("https://me:word@host.example") && holds_secret("http://a/v1?code=1"));
        assert!(!holds_secret("http://host.example/a@b?api-version=1"));
    }
}
