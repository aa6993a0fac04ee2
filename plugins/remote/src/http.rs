//! One exchange with the named host, from whose answer the key is struck.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use inoculate_core::{
    chat::{Fault, repair_json},
    wire::{self, Api},
};
use serde_json::Value;
use ureq::{
    Agent, Proxy,
    config::ConfigBuilder,
    http::Uri,
    tls::{RootCerts, TlsConfig},
    typestate::AgentScope,
};

use crate::{
    EndpointLimits,
    backoff::Pause,
    key::Key,
    refusal::{Answer, RequestError},
};

const RESPONSE_BYTES: u64 = 16 << 20;

/// One request.
pub struct Post<'a> {
    pub url: Uri,
    /// The API in which a stream is to be read.
    pub api: Option<Api>,
    pub headers: Option<&'a BTreeMap<String, String>>,
    /// The header for the key, unless it is a bearer token.
    pub key_header: Option<&'static str>,
    pub body: Value,
}

impl Post<'_> {
    pub fn to(url: Uri, body: Value) -> Self {
        Self { url, api: None, headers: None, key_header: None, body }
    }
}

/// The settings of an HTTP client for `url`. It follows no redirect, which could take a key elsewhere.
pub fn client_settings(url: &Uri) -> ConfigBuilder<AgentScope> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_near =
        host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    Agent::config_builder()
        .tls_config(tls.unversioned_rustls_crypto_provider(crypto).build())
        .proxy(Proxy::try_from_env().filter(|_| !is_near))
        .user_agent(concat!("inoculate/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .max_redirects(0)
}

pub struct Connection {
    url: Uri,
    key: Option<Key>,
    agent: Agent,
    timeout: Duration,
    was_reached: AtomicBool,
}

impl Connection {
    pub fn new(url: Uri, key: Option<String>, limits: &EndpointLimits) -> Self {
        let config = client_settings(&url)
            .max_idle_connections(limits.in_flight)
            .max_idle_connections_per_host(limits.in_flight)
            .timeout_global(Some(limits.timeout));
        let key = key.map(Key::new);
        let agent = config.build().new_agent();
        Self { url, key, agent, timeout: limits.timeout, was_reached: AtomicBool::new(false) }
    }

    pub fn host(&self) -> &str {
        self.url.authority().map_or("", |host| host.as_str())
    }

    pub fn was_reached(&self) -> bool {
        self.was_reached.load(Relaxed)
    }

    pub fn post(&self, body: &Value) -> Result<Answer, RequestError> {
        self.send(&Post::to(self.url.clone(), body.clone()))
    }

    pub fn send(
        &self,
        Post { url, api, headers, key_header, body }: &Post,
    ) -> Result<Answer, RequestError> {
        // A program chooses the path, which must not lead the key to another host.
        if url.authority() != self.url.authority() {
            return Err(RequestError::Final(Fault::Failed(
                "the request's path names another host".into(),
            )));
        }
        let mut post = self.agent.post(url).content_type("application/json");
        for (name, value) in headers.iter().copied().flatten() {
            post = post.header(name, value);
        }
        post = match (&self.key, key_header) {
            (Some(key), Some(name)) => post.header(*name, &key.secret),
            (Some(key), None) => post.header("authorization", format!("Bearer {}", key.secret)),
            (None, _) => post,
        };
        let (head, mut body) =
            post.send(body.to_string()).map_err(|error| self.broken(error))?.into_parts();
        self.was_reached.store(true, Relaxed);
        let bytes = body.with_config().limit(RESPONSE_BYTES).read_to_vec();
        let bytes = bytes.map_err(|error| self.broken(error))?;
        let text = String::from_utf8_lossy(&bytes);
        let body = match (parse(&text), api.filter(|_| head.status.is_success())) {
            (Some(Value::Array(events)), Some(api @ Api::Gemini)) => wire::join_stream(api, events),
            (None, Some(api)) if text.contains("data:") => wire::join_stream(api, events(&text)),
            (json, _) => json.unwrap_or_else(|| Value::from(&*text)),
        };

        let headers = head.headers.iter().filter_map(|(name, value)| {
            Some((name.to_string(), self.without_key(value.to_str().ok()?.trim())))
        });
        Ok(Answer {
            status: head.status.as_u16(),
            headers: headers.collect(),
            body: self.key.iter().fold(body, |body, key| key.strike_all(body)),
        })
    }

    fn broken(&self, error: ureq::Error) -> RequestError {
        match error {
            ureq::Error::BodyExceedsLimit(_) => RequestError::Final(Fault::Failed(format!(
                "the answer is over the limit of {} MiB",
                RESPONSE_BYTES >> 20
            ))),
            ureq::Error::Timeout(_) => {
                let seconds = self.timeout.as_secs_f64();
                RequestError::Retryable(
                    format!("no whole answer came within {seconds} s"),
                    Pause::Brief,
                )
            }
            other => RequestError::Retryable(self.without_key(&other.to_string()), Pause::Brief),
        }
    }

    fn without_key(&self, text: &str) -> String {
        self.key.as_ref().map_or_else(|| text.to_owned(), |key| key.strike(text))
    }
}

fn parse(text: &str) -> Option<Value> {
    let is_json = text.trim_start().starts_with(['{', '[', '"']);
    serde_json::from_str(text)
        .ok()
        .or_else(|| serde_json::from_str(&is_json.then(|| repair_json(text))?).ok())
}

/// The data of each server-sent event.
fn events(stream: &str) -> Vec<Value> {
    stream.lines().filter_map(|line| parse(line.strip_prefix("data:")?)).collect()
}
