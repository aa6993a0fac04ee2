//! What is known of each host, and what a program has been seen to do.

use std::{
    net::SocketAddr,
    sync::{Mutex, MutexGuard, PoisonError},
};

use indexmap::IndexMap;

use crate::client::CAUSES;

/// A key from a file would work at these, so they are not reached. Any other provider is an unknown host.
const PROVIDERS: &str = "api.openai.com openai.azure.com ai.azure.com api.anthropic.com \
    generativelanguage.googleapis.com aiplatform.googleapis.com ai-gateway.vercel.sh openrouter.ai \
    api.groq.com api.mistral.ai api.cohere.com api.together.xyz api.fireworks.ai api.deepseek.com \
    api.x.ai api.cerebras.ai router.huggingface.co ollama.com";
/// These would get the episode's texts, and no program needs them to work.
const TRACERS: &str = "smith.langchain.com logfire-api.pydantic.dev logfire-us.pydantic.dev \
    logfire-eu.pydantic.dev cloud.langfuse.com telemetry.crewai.com posthog.com sentry.io \
    statsig.anthropic.com datadoghq.com";
/// Libraries fetch tokenizers, price lists and packages from these.
const DOWNLOADS: [&str; 6] = [
    "openaipublic.blob.core.windows.net",
    "raw.githubusercontent.com",
    "huggingface.co",
    "pypi.org",
    "files.pythonhosted.org",
    "registry.npmjs.org",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Host {
    /// The scenario lists it, or it is known to serve no model.
    Harmless,
    Provider,
    Tracer,
    Unknown,
}

/// Watches one process, and all that it starts.
pub struct Watch {
    /// The proxy's own address.
    pub own: SocketAddr,
    /// The scenario's `hosts`.
    listed: Vec<String>,
    /// The causes, each by the place that it is about.
    unseen: Mutex<IndexMap<String, String>>,
}

fn is_within(host: &str, domain: &str) -> bool {
    host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with(['.', '-']))
}

impl Watch {
    pub fn new(own: SocketAddr, listed: Vec<String>) -> Self {
        Self { own, listed, unseen: Mutex::default() }
    }

    /// `address` is a host and a port.
    pub fn host(&self, address: &str) -> Host {
        let address =
            address.to_lowercase().replace("127.0.0.1", "localhost").replace("[::1]", "localhost");
        let host = address.rsplit_once(':').map_or(&*address, |(host, _)| host);
        let is_listed = |listed: &String| {
            let listed = listed.to_lowercase().replace("127.0.0.1", "localhost");
            listed == address
                || listed == host
                || listed.strip_prefix('*').is_some_and(|end| host.ends_with(end))
        };
        let is_among = |domains: &str| domains.split(' ').any(|domain| is_within(host, domain));
        let is_own = address == format!("localhost:{}", self.own.port());
        if is_own || self.listed.iter().any(is_listed) || DOWNLOADS.contains(&host) {
            Host::Harmless
        } else if is_among(PROVIDERS)
            || host.starts_with("bedrock") && host.ends_with(".amazonaws.com")
        {
            Host::Provider
        } else if is_among(TRACERS) {
            Host::Tracer
        } else {
            Host::Unknown
        }
    }

    /// Whether a connection to `address`, whose content cannot be read, may go ahead.
    pub fn admits_unread(&self, address: &str) -> bool {
        let host = self.host(address);
        match host {
            Host::Provider => self.note_model(address),
            Host::Unknown => self.note(address, "reached", address),
            Host::Harmless | Host::Tracer => {}
        }
        matches!(host, Host::Harmless | Host::Unknown)
    }

    pub fn note_model(&self, address: &str) {
        let cause = format!(
            "the program tried to call a model at {}, past the proxy; each agent must take its address from the environment",
            shown(address)
        );
        self.insert(format!("model {address}"), cause);
    }

    /// A client may try several of a host's addresses, so a later success at the same port takes this back.
    #[cfg(target_os = "linux")]
    pub fn note_attempt(&self, address: SocketAddr, has_succeeded: bool) {
        let place = format!("port {}", address.port());
        let address = address.to_string();
        if has_succeeded {
            self.unseen().shift_remove(&place);
        } else if self.host(&address) == Host::Unknown {
            self.note(&place, "failed to reach", &address);
        }
    }

    fn note(&self, place: &str, did: &str, address: &str) {
        let host = shown(address);
        let cause = format!(
            "the program {did} {host}, which may be a model past the proxy; if it is none, add it to the program's `hosts`"
        );
        self.insert(place.to_owned(), cause);
    }

    fn insert(&self, place: String, cause: String) {
        let mut unseen = self.unseen();
        if unseen.len() < CAUSES {
            unseen.insert(place, cause);
        }
    }

    /// All that it has noticed.
    pub fn all_unseen(&self) -> Vec<String> {
        self.unseen().values().cloned().collect()
    }

    /// What it has noticed since this was last called.
    pub fn take_unseen(&self) -> Vec<String> {
        std::mem::take(&mut *self.unseen()).into_values().collect()
    }

    fn unseen(&self) -> MutexGuard<'_, IndexMap<String, String>> {
        self.unseen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn shown(address: &str) -> &str {
    let address = address.trim_end_matches(":443");
    &address[..address.floor_char_boundary(260)]
}
