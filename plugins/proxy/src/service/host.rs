//! All that a service's episodes share: the proxy's port, and the process if the scenario has started it.

use std::{
    collections::HashMap,
    env,
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc, LazyLock, Mutex, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use inoculate_core::Problem;
use inoculate_engine::extend::ProgramStart;
use inoculate_process::Process;
use tempfile::TempDir;
use ureq::Agent;

use super::{linger::Pace, routes::Routes, settings::Settings};
use crate::{
    client::Client,
    lock::lock,
    outbound::{Watch, start_watched},
    program::{Habits, episode_variables, fresh_key, point_at_proxy},
    server::Server,
};

/// How long the request of an episode that has ended is waited for, where only one may be live.
const TO_SETTLE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(10);

/// By the service's address. A command loads its scenario once for each split, and all must use one process.
static HOSTS: LazyLock<Mutex<HashMap<String, Weak<Host>>>> = LazyLock::new(Mutex::default);

pub struct Host {
    /// `None` until it is started. It is locked while it starts.
    process: Mutex<Option<Process>>,
    /// `None` if its models are hidden.
    proxy: Option<(Server, Arc<Watch>)>,
    /// The key that it was started with.
    pub key: Option<String>,
    pub routes: Arc<Routes>,
    pub habits: Arc<Habits>,
    pub pace: Pace,
    pub agent: Agent,
    /// How many stray calls there had been when the last episode ended.
    pub reported_strays: AtomicU64,
    /// Where its clients may keep replies.
    cache: TempDir,
}

impl Host {
    pub fn shared(settings: &Settings) -> Result<Arc<Self>, Problem> {
        let mut hosts = lock(&HOSTS);
        let known = hosts.entry(settings.url.origin.to_string()).or_default();
        let host = known.upgrade().map_or_else(|| Self::new(settings).map(Arc::new), Ok)?;
        *known = Arc::downgrade(&host);
        Ok(host)
    }

    fn new(settings: &Settings) -> Result<Self, Problem> {
        let routes = Arc::new(Routes::new(settings.episode_header.clone()));
        let listen = || {
            let port = settings.proxy_port.map_or(0, |port| port.0 as u16);
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
            let watch = Arc::new(Watch::new(listener.local_addr()?, settings.hosts.clone()));
            let server = Server::bind(listener, settings.start.as_ref().map(|_| watch.clone()))?;
            let routes = routes.clone();
            server.route(move |head| routes.client_for(head));
            Ok((server, watch))
        };
        let failed = |error: std::io::Error| {
            Problem::failed(format!("the proxy cannot listen at its `proxy_port`: {error}"))
        };
        // A connection that is used again may be one that the service has just closed.
        let agent = inoculate_remote::client_settings(&settings.url.origin).max_idle_connections(0);
        Ok(Self {
            process: Mutex::default(),
            proxy: (!settings.hides_models()).then(listen).transpose().map_err(failed)?,
            key: settings.start.as_ref().map(|_| fresh_key()).transpose()?,
            routes,
            habits: Arc::default(),
            pace: Pace::default(),
            agent: agent.build().new_agent(),
            reported_strays: AtomicU64::new(0),
            cache: tempfile::tempdir().map_err(Problem::failed)?,
        })
    }

    pub fn proxy_address(&self) -> Option<SocketAddr> {
        self.proxy.as_ref().map(|(server, _)| server.address())
    }

    /// Waits for the request of an earlier episode. If that hangs, a service that the scenario has started
    /// is ended. Says whether no such request is left.
    pub fn settle(&self) -> bool {
        let wait = || {
            let began = Instant::now();
            while !self.routes.is_idle() && began.elapsed() < TO_SETTLE {
                thread::sleep(POLL);
            }
            self.routes.is_idle()
        };
        wait() || lock(&self.process).take().is_some() && wait()
    }

    /// Starts it for the episode of `client` unless it runs, and waits until it takes connections.
    pub fn ensure_started(
        &self,
        settings: &Settings,
        start: &ProgramStart,
        client: &Arc<Client>,
    ) -> Result<(), Problem> {
        let (Some(words), Some((server, watch)), Some(key)) =
            (&settings.start, &self.proxy, &self.key)
        else {
            return Ok(());
        };
        let mut process = lock(&self.process);
        if process.as_mut().is_some_and(|process| process.exit_status().is_none()) {
            return Ok(());
        }
        let is_listening = || TcpStream::connect(settings.url.host_and_port()).is_ok();
        if is_listening() {
            return Err(Problem::failed(format!(
                "something listens at {} already; stop it, or take `start` out",
                settings.url.origin
            )));
        }
        let names = client.names();
        let mut command = words.command(&start.vars(), &names)?;
        point_at_proxy(&mut command, server.address(), start);
        command.envs(settings.env.iter().map(|(name, value)| (name, names.in_setting(value))));
        command.envs(episode_variables(start, key, self.cache.path()));
        command.envs(settings.pass_env.iter().filter_map(|name| Some((name, env::var_os(name)?))));

        let started = process.insert(start_watched(watch, || Process::start_unbuffered(command))?);
        let (_, output) = started.take_pipes();
        thread::Builder::new()
            .spawn(move || output.into_iter().for_each(drop))
            .map_err(Problem::failed)?;
        self.routes.set_starter(Some(client.clone()));
        let began = Instant::now();
        let failure = loop {
            match started.exit_status() {
                Some(status) => break Some(format!("ended with {status} as it started")),
                None if is_listening() => break None,
                None if began.elapsed() > settings.limits().timeout => {
                    break Some(format!("never listened at {}", settings.url.origin));
                }
                None => thread::sleep(POLL),
            }
        };
        self.routes.set_starter(None);
        failure.map_or(Ok(()), |what| {
            Err(Problem::failed(started.explain(&format!("the service {what}"))))
        })
    }

    /// Says that the service did `what`. If the scenario has started it, its last line of standard error follows.
    pub fn explain(&self, what: &str) -> Problem {
        let stderr =
            self.process.try_lock().ok().and_then(|process| process.as_ref().map(Process::stderr));
        // The lines before it may be of any episode.
        let last =
            stderr.as_deref().and_then(|text| text.lines().rfind(|line| !line.trim().is_empty()));
        let stderr = last.map(|line| format!("; its standard error ends: {line}"));
        Problem::failed(format!("the service {what}{}", stderr.unwrap_or_default()))
    }

    /// What it did that no episode was told of, since there were so many `strays`.
    pub fn unseen(&self, strays: u64) -> Vec<String> {
        let now = self.routes.strays();
        self.reported_strays.fetch_max(now, Relaxed);
        let stray = (now > strays).then(|| {
            "the service called a model for no episode; it must forward its `episode_header`, and end its work within `linger_ms` of its reply".into()
        });
        self.proxy
            .iter()
            .flat_map(|(_, watch)| watch.all_unseen())
            .chain(stray)
            .chain(self.pace.missed())
            .collect()
    }
}
