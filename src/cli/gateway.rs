//! `inoculate gateway`.

use std::{
    net::{IpAddr, SocketAddr},
    path::{Path, PathBuf},
    sync::mpsc::{self, RecvTimeoutError},
    time::Duration,
};

use bevy_ecs::world::World;
use clap::Args;
use inoculate_config::Node;
use inoculate_core::{Location, Problem, Source, limits};
use inoculate_engine::{extend::Registry, scenario::Draft, sim::Deployed};
use inoculate_proxy::{GatewaySettings, KEY_VARIABLE};
use inoculate_remote::holds_secret;

use super::terminal;
use crate::bundled;

const PROVIDER_KEY: &str = "INOCULATE_PROVIDER_KEY";
/// How long open requests may take after a signal. Kubernetes kills after 30 seconds.
const GRACE: Duration = Duration::from_secs(25);
const RELOAD_EVERY: Duration = Duration::from_millis(500);

/// Enforce rules, or a tuned team's defenses, between a program and its provider
#[derive(Args)]
#[command(after_help = "Examples:
  inoculate gateway rules.ron --base-url https://api.openai.com/v1
  inoculate gateway tuned/tuned.ron --base-url https://api.anthropic.com --log-only --log decisions.jsonl

The file is read again when it changes. The program's own key goes on to the provider. If INOCULATE_API_KEY is set,
requests must have that key, and INOCULATE_PROVIDER_KEY goes on in its place. A --host that other machines can reach needs it.")]
pub struct Gateway {
    /// What `rules` or `tune` wrote, or a scenario with `defenses`
    file: PathBuf,
    /// The provider's address, as the program had it
    #[arg(long, value_name = "URL")]
    base_url: String,
    #[command(flatten)]
    address: Address,
    /// Append each conversation and its decisions to this JSONL file
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Change nothing, and only count and log what would be denied
    #[arg(long)]
    log_only: bool,
    /// A webhook that approves the calls whose rule says `Ask` [default: none, so they are denied]
    #[arg(long, value_name = "URL")]
    ask_url: Option<String>,
    /// The memory in which requests are tied together
    #[arg(long, value_name = "MIB", default_value_t = MEMORY_MIB, value_parser = clap::value_parser!(u32).range(1..=1 << 20))]
    memory: u32,
}

const MEMORY_MIB: u32 = 256;

/// Where a server listens.
#[derive(Args)]
pub struct Address {
    /// The address to listen at
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    host: IpAddr,
    /// The port, or 0 for any that is free
    #[arg(long, value_name = "N", default_value_t = 8000)]
    port: u16,
}

impl Address {
    pub fn socket(&self) -> SocketAddr {
        SocketAddr::new(self.host, self.port)
    }
}

pub fn key_in(variable: &str) -> Option<String> {
    std::env::var(variable).ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty())
}

/// How a program is pointed at `address`.
pub fn how_to_connect(address: SocketAddr) -> String {
    format!(
        "Start your program with:\n  OPENAI_BASE_URL=http://{address}/v1\n  ANTHROPIC_BASE_URL=http://{address}"
    )
}

/// Those of a gateway that blocks, at `address`.
pub fn settings(
    address: SocketAddr,
    base_url: String,
    provider_key: Option<String>,
) -> GatewaySettings {
    let memory = (MEMORY_MIB as usize) << 20;
    GatewaySettings {
        address,
        base_url,
        key: key_in(KEY_VARIABLE),
        provider_key,
        only_logs: false,
        log: None,
        ask_url: None,
        memory,
    }
}

impl Gateway {
    pub fn execute(self, world: &World) -> Result<(), Problem> {
        if holds_secret(&self.base_url) {
            return Err(Problem::bad_input(format!(
                "--base-url may hold no key; put it in {PROVIDER_KEY}"
            )));
        }
        let settings = GatewaySettings {
            only_logs: self.log_only,
            log: self.log,
            ask_url: self.ask_url,
            memory: (self.memory as usize) << 20,
            ..settings(self.address.socket(), self.base_url, key_in(PROVIDER_KEY))
        };
        if settings.key.is_none() && settings.provider_key.is_some() {
            return Err(Problem::bad_input(format!(
                "with {PROVIDER_KEY}, clients need a key of their own; set it in {KEY_VARIABLE}"
            )));
        }
        let running = Running::start(self.file, world.resource::<Registry>().clone(), settings)?;
        let doing = if self.log_only { "Only logging" } else { "Enforcing" };
        terminal::show(format!(
            "{doing} {}. {}",
            running.file.display(),
            how_to_connect(running.gateway.address())
        ))?;
        running.until_signal()
    }
}

/// A gateway, and the file that it enforces.
pub struct Running {
    pub gateway: inoculate_proxy::Gateway,
    file: PathBuf,
    registry: Registry,
    /// The text of that file and of those that it names, when they were last read.
    texts: Vec<(Location, Option<Vec<u8>>)>,
}

fn text_of(location: &Location) -> Option<Vec<u8>> {
    location.read(limits::SCENARIO_BYTES).ok()
}

/// The defenses in `file`, and all the files that they are from.
fn read(file: &Path, registry: &Registry) -> Result<(Deployed, Vec<Location>), Problem> {
    let location = Location::disk(file);
    let mut settings = Node::parse(&Source::read(&location, limits::SCENARIO_BYTES)?)?;
    let mut files = vec![location];
    if settings.name() == Some("Scenario") {
        let draft = Draft::read_trusted(&files[0], |name| bundled::scenario(name).ok())?;
        files = draft.files().to_vec();
        settings = draft.root;
    }
    let defenses = Deployed::read(&settings, registry)?;
    files.extend_from_slice(defenses.files());
    Ok((defenses, files))
}

impl Running {
    pub fn start(
        file: PathBuf,
        registry: Registry,
        settings: GatewaySettings,
    ) -> Result<Self, Problem> {
        let (defenses, files) = read(&file, &registry)?;
        let texts = files.into_iter().map(|file| (file.clone(), text_of(&file))).collect();
        Ok(Self {
            gateway: inoculate_proxy::Gateway::start(settings, defenses)?,
            file,
            registry,
            texts,
        })
    }

    fn reload_if_changed(&mut self) {
        let mut has_changed = false;
        for (location, text) in &mut self.texts {
            has_changed |= std::mem::replace(text, text_of(location)) != *text;
        }
        match has_changed.then(|| read(&self.file, &self.registry)) {
            Some(Ok((defenses, files))) => {
                let is_new = |file: &Location| {
                    self.texts.iter().all(|(known, _)| known.path() != file.path())
                };
                let new = Vec::from_iter(
                    files.into_iter().filter(is_new).map(|file| (file.clone(), text_of(&file))),
                );
                self.texts.extend(new);
                self.gateway.reload(defenses);
                terminal::note(format!("Read {} again", self.file.display()));
            }
            Some(Err(problem)) => terminal::note(format!(
                "warning: the earlier rules stay, since the new ones cannot be read: {problem:#}"
            )),
            None => {}
        }
    }

    /// Reloads whenever a file changes. On a signal, it lets the open requests finish.
    pub fn until_signal(mut self) -> Result<(), Problem> {
        let (signal, signalled) = mpsc::channel();
        let mut signal = Some(signal);
        // A second signal does not wait.
        ctrlc::set_handler(move || {
            _ = signal.take().unwrap_or_else(|| std::process::exit(130)).send(());
        })
        .map_err(Problem::failed)?;
        while signalled.recv_timeout(RELOAD_EVERY) == Err(RecvTimeoutError::Timeout) {
            self.gateway.new_denials().into_iter().for_each(terminal::note);
            self.reload_if_changed();
        }
        match self.gateway.shut_down(GRACE) {
            0 => Ok(()),
            open => Err(Problem::failed(format!(
                "{open} requests were still open after {} s",
                GRACE.as_secs()
            ))),
        }
    }
}
