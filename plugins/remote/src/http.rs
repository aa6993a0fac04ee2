//! One exchange with the named host, from whose answer the key is struck.

use std::{
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use inoculate_engine::{chat::repair_json, extend::Fault};
use serde_json::Value;
use ureq::{
    Agent, Proxy,
    http::Uri,
    tls::{RootCerts, TlsConfig},
};

use crate::{
    EndpointLimits,
    backoff::Pause,
    key::Key,
    refusal::{Answer, Refusal},
};

const RESPONSE_BYTES: u64 = 16 << 20;

pub struct Connection {
    url: Uri,
    key: Option<Key>,
    agent: Agent,
    timeout: Duration,
    was_reached: AtomicBool,
}

impl Connection {
    pub fn new(url: Uri, key: Option<String>, limits: &EndpointLimits) -> Self {
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds in seconds"
        )]
        let crypto = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_near =
            host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        let config = Agent::config_builder()
            .tls_config(tls.unversioned_rustls_crypto_provider(crypto).build())
            .proxy(Proxy::try_from_env().filter(|_| !is_near))
            .user_agent(concat!("inoculate/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .max_idle_connections(limits.in_flight)
            .max_idle_connections_per_host(limits.in_flight)
            .timeout_global(Some(limits.timeout));
        let (key, agent) = (key.map(Key::new), config.build().new_agent());
        Self { url, key, agent, timeout: limits.timeout, was_reached: AtomicBool::new(false) }
    }

    pub fn host(&self) -> &str {
        self.url.authority().map_or("", |host| host.as_str())
    }

    pub fn was_reached(&self) -> bool {
        self.was_reached.load(Relaxed)
    }

    pub fn post(&self, body: &Value) -> Result<Answer, Refusal> {
        let mut post = self.agent.post(&self.url).content_type("application/json");
        if let Some(key) = &self.key {
            post = post.header("authorization", format!("Bearer {}", key.secret));
        }
        let (head, mut body) =
            post.send(body.to_string()).map_err(|error| self.broken(error))?.into_parts();
        self.was_reached.store(true, Relaxed);
        let bytes = body.with_config().limit(RESPONSE_BYTES).read_to_vec();
        let bytes = bytes.map_err(|error| self.broken(error))?;
        let text = String::from_utf8_lossy(&bytes);
        let json =
            serde_json::from_str(&text).or_else(|_| serde_json::from_str(&repair_json(&text)));
        let body = json.unwrap_or_else(|_| Value::from(&*text));

        let headers = head.headers.iter().filter_map(|(name, value)| {
            Some((name.to_string(), self.without_key(value.to_str().ok()?.trim())))
        });
        Ok(Answer {
            status: head.status.as_u16(),
            headers: headers.collect(),
            body: self.key.iter().fold(body, |body, key| key.strike_all(body)),
        })
    }

    fn broken(&self, error: ureq::Error) -> Refusal {
        match error {
            ureq::Error::BodyExceedsLimit(_) => Refusal::Final(Fault::Failed(format!(
                "the answer is over the limit of {} MiB",
                RESPONSE_BYTES >> 20
            ))),
            ureq::Error::Timeout(_) => {
                let seconds = self.timeout.as_secs_f64();
                Refusal::Passing(format!("no whole answer came within {seconds} s"), Pause::Brief)
            }
            other => Refusal::Passing(self.without_key(&other.to_string()), Pause::Brief),
        }
    }

    fn without_key(&self, text: &str) -> String {
        self.key.as_ref().map_or_else(|| text.to_owned(), |key| key.strike(text))
    }
}
