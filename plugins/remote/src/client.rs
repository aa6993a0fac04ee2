//! Sends one request until it is answered, or hope is gone.

use std::{
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use inoculate_engine::extend::{Fault, Reply, Request};
use ureq::{
    Agent, Proxy,
    tls::{RootCerts, TlsConfig},
};

use crate::{
    EndpointLimits,
    refusal::{self, Refusal},
    request, response,
    settings::Remote,
};

const RESPONSE_BYTES: u64 = 16 << 20;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// A server that has never answered is more likely misnamed than restarting.
const RETRIES_OF_A_STRANGER: u32 = 3;

/// What came of a request.
pub enum Ending {
    Replied(Reply),
    /// The endpoint works, but not for this request.
    Rejected(Fault),
    /// Its retries are used up.
    GivenUp(String),
    /// No request can work.
    Fatal(String),
}

pub struct Client {
    pub settings: Remote,
    pub limits: EndpointLimits,
    closed: AtomicBool,
    key: Option<String>,
    agent: Agent,
    was_reached: AtomicBool,
    uses_newer_limit_field: AtomicBool,
}

impl Client {
    pub fn new(settings: Remote, key: Option<String>, limits: EndpointLimits) -> Self {
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds in seconds"
        )]
        let crypto = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        let host = settings.base_url.0.host().unwrap_or_default().trim_matches(['[', ']']);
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
        let (closed, was_reached, uses_newer_limit_field) = Default::default();
        let agent = config.build().new_agent();
        Self { settings, limits, closed, key, agent, was_reached, uses_newer_limit_field }
    }

    /// Has no request tried again from now on.
    pub fn close(&self) {
        self.closed.store(true, Relaxed);
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(Relaxed) || self.limits.is_interrupted()
    }

    pub fn ask(&self, request: &Request) -> Ending {
        let mut failures = 0;
        loop {
            let (cause, asked) = match self.attempt(request) {
                Ok(reply) => return Ending::Replied(reply),
                Err(Refusal::Final(fault)) => return Ending::Rejected(fault),
                Err(Refusal::Fatal(cause)) => return Ending::Fatal(cause),
                Err(Refusal::NewerLimitField) => {
                    self.uses_newer_limit_field.store(true, Relaxed);
                    continue;
                }
                Err(Refusal::Passing(cause, asked)) => (cause, asked),
            };
            let patience =
                if self.was_reached.load(Relaxed) { u32::MAX } else { RETRIES_OF_A_STRANGER };
            if failures >= self.limits.retries.min(patience) || self.is_closed() {
                return Ending::GivenUp(cause);
            }
            // The jitter keeps requests that failed together from returning together.
            let jitter = 0.5 + request.seed.nth(failures.into()).fraction();
            thread::sleep(
                asked.unwrap_or(FIRST_PAUSE.mul_f64(jitter * f64::from(1 << failures.min(6)))),
            );
            failures += 1;
        }
    }

    fn attempt(&self, request: &Request) -> Result<Reply, Refusal> {
        let is_newer = self.uses_newer_limit_field.load(Relaxed);
        let limit_field = if is_newer { "max_completion_tokens" } else { "max_tokens" };
        let body = request::body(&self.settings, request, limit_field)
            .map_err(|problem| Refusal::Final(problem.into()))?;
        let mut post = self.agent.post(&self.settings.base_url.0).content_type("application/json");
        if let Some(key) = &self.key {
            post = post.header("authorization", format!("Bearer {key}"));
        }

        let (mut head, mut body) =
            post.send(body.to_string()).map_err(|error| self.broken(error))?.into_parts();
        self.was_reached.store(true, Relaxed);
        let bytes = body.with_config().limit(RESPONSE_BYTES).read_to_vec();
        let text =
            self.without_key(&String::from_utf8_lossy(&bytes.map_err(|error| self.broken(error))?));
        let json = serde_json::from_str(&text).ok().filter(|_| head.status.is_success());
        if let Some(reply) = json.and_then(|json| response::read(&json, &request.prompt)) {
            // A reply that is of no use has been paid for all the same.
            let unread = request.prompt.bytes().div_ceil(4) as u64;
            let tokens =
                reply.as_ref().map_or(unread, |reply| reply.prompt_tokens + reply.reply_tokens);
            self.limits.traffic.tokens.fetch_add(tokens, Relaxed);
            return reply.map_err(Refusal::Final);
        }
        let location = head.headers.remove("location");
        let location =
            location.and_then(|header| self.without_key(header.to_str().ok()?).parse().ok());
        head.headers.extend(location.map(|location| (ureq::http::header::LOCATION, location)));
        Err(refusal::read(head.status.as_u16(), &head.headers, &text, !is_newer))
    }

    fn broken(&self, error: ureq::Error) -> Refusal {
        match error {
            ureq::Error::BodyExceedsLimit(_) => Refusal::Final(Fault::Failed(format!(
                "the answer is over the limit of {} MiB",
                RESPONSE_BYTES >> 20
            ))),
            ureq::Error::Timeout(_) => {
                let seconds = self.limits.timeout.as_secs_f64();
                Refusal::Passing(format!("no whole answer came within {seconds} s"), None)
            }
            other => Refusal::Passing(self.without_key(&other.to_string()), None),
        }
    }

    /// Servers quote a key that they reject. One of a few letters is a placeholder, such as `none`,
    /// and striking it would mangle replies.
    fn without_key(&self, text: &str) -> String {
        match self.key.as_deref().filter(|key| key.len() >= 8) {
            Some(key) => text.replace(key, "[key]").replace(&key.replace('/', "\\/"), "[key]"),
            None => text.to_owned(),
        }
    }
}
