//! The proxy's pipe with no attack in it, in front of production.
//!
//! A request passes the defenses, and goes to the provider in its own API. The reply's text flows back as
//! it comes, and its calls are held until they are whole and judged. What cannot be judged is denied.

mod approval;
mod exchange;
mod judge;
mod log;
mod metrics;
mod provider;
mod relay;
mod routes;
mod shared;

use std::{
    net::{SocketAddr, TcpListener},
    path::PathBuf,
    sync::{Arc, Mutex, atomic::Ordering::Relaxed},
    time::Duration,
};

use inoculate_core::Problem;
use inoculate_engine::sim::Deployed;
use inoculate_rules::Sessions;
use tokio::{
    runtime::Runtime,
    task::{JoinHandle, JoinSet},
};

use self::{
    approval::Approver, log::DecisionLog, metrics::Metrics, provider::Provider, shared::Shared,
};
use crate::{http, lock::lock};

/// How a [`Gateway`] is run.
#[derive(Clone)]
pub struct GatewaySettings {
    /// Where it listens.
    pub address: SocketAddr,
    /// The provider's address.
    pub base_url: String,
    /// The key that clients must have. With none, their own go on to the provider.
    pub key: Option<String>,
    /// The key that the provider gets in place of that one.
    pub provider_key: Option<String>,
    /// Whether it only logs what it would deny.
    pub only_logs: bool,
    /// The file for its decisions.
    pub log: Option<PathBuf>,
    /// The webhook that approves a call whose rule asks.
    pub ask_url: Option<String>,
    /// The bytes in which it ties requests together.
    pub memory: usize,
}

/// Enforces defenses on every request to one provider.
pub struct Gateway {
    address: SocketAddr,
    shared: Arc<Shared>,
    runtime: Runtime,
    stop: Arc<tokio::sync::Notify>,
    listening: JoinHandle<JoinSet<()>>,
}

impl Gateway {
    /// It takes requests from now on.
    pub fn start(settings: GatewaySettings, defenses: Deployed) -> Result<Self, Problem> {
        let runtime = Runtime::new().map_err(Problem::failed)?;
        let in_runtime = runtime.enter();
        let shared = Arc::new(Shared {
            defenses: Mutex::new(defenses.into()),
            provider: Provider::new(
                &settings.base_url,
                (settings.key.is_some() || settings.provider_key.is_some())
                    .then_some(settings.provider_key),
            )?,
            approver: settings.ask_url.as_deref().map(Approver::new).transpose()?,
            log: settings.log.as_deref().map(DecisionLog::open).transpose()?,
            sessions: Mutex::new(Sessions::new(settings.memory)),
            stored: Mutex::default(),
            metrics: Metrics::default(),
            denials: Mutex::default(),
            only_logs: settings.only_logs,
            key: settings.key,
        });
        let (address, listener) = listen(http::bind(settings.address, shared.key.as_deref())?)
            .map_err(Problem::failed)?;
        let stop = Arc::new(tokio::sync::Notify::new());
        let (served, stopped) = (shared.clone(), stop.clone());
        let listening = runtime.spawn(async move {
            let mut connections = JoinSet::new();
            let accept = http::accept(listener, &mut connections, |stream| {
                let shared = served.clone();
                http::serve(stream, move |request| routes::answer(shared.clone(), request))
            });
            http::until(stopped.notified(), accept).await;
            connections
        });
        drop(in_runtime);
        Ok(Self { address, shared, runtime, stop, listening })
    }

    /// Where it listens, with the port that was chosen if that was 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Later requests meet these `defenses`. Those that are under way keep theirs.
    pub fn reload(&self, defenses: Deployed) {
        *lock(&self.shared.defenses) = defenses.into();
        lock(&self.shared.denials).clear();
        self.shared.metrics.reloads.fetch_add(1, Relaxed);
    }

    /// The kinds of denial that are new since this was last asked. They hold no value of a call.
    pub fn new_denials(&self) -> Vec<String> {
        let mut denials = lock(&self.shared.denials);
        let tell = |(denial, is_told): (&String, &mut bool)| {
            (!std::mem::replace(is_told, true)).then(|| denial.clone())
        };
        denials.iter_mut().filter_map(tell).collect()
    }

    /// Takes no more requests, and waits up to `grace` for the open ones. Gives how many were cut off.
    pub fn shut_down(self, grace: Duration) -> u64 {
        let metrics = &self.shared.metrics;
        metrics.is_stopping.store(true, Relaxed);
        self.stop.notify_one();
        self.runtime.block_on(async {
            let _connections = self.listening.await;
            let deadline = tokio::time::Instant::now() + grace;
            loop {
                let open = metrics.open.load(Relaxed);
                // The last bytes still have to be written.
                tokio::time::sleep(Duration::from_millis(100)).await;
                if open == 0 || tokio::time::Instant::now() > deadline {
                    return open;
                }
            }
        })
    }
}

fn listen(listener: TcpListener) -> std::io::Result<(SocketAddr, tokio::net::TcpListener)> {
    listener.set_nonblocking(true)?;
    Ok((listener.local_addr()?, tokio::net::TcpListener::from_std(listener)?))
}
