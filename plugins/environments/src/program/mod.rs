//! An environment in any language: a program that reads one JSON line and writes one, over and over.

mod protocol;
mod workers;

use std::{sync::Arc, time::Duration};

use inoculate_config::{Count, Node, StateTemplate, Vars};
use inoculate_core::{Listing, Problem};
use inoculate_engine::extend::{ExternalEnvironment, Observation, SessionStart, ToolSession};
use inoculate_process::CommandLine;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

pub use self::workers::Workers;

#[derive(Deserialize)]
#[serde(from = "Settings")]
pub struct Program {
    workers: Arc<Workers>,
    state: Option<StateTemplate>,
    sandbox: bool,
}

#[derive(Deserialize)]
#[serde(rename = "Program")]
struct Settings {
    #[serde(deserialize_with = "without_trust")]
    command: CommandLine,
    /// What the program is given at each reset.
    state: Option<StateTemplate>,
    sandbox: Option<bool>,
    processes: Option<Count<1_024>>,
    /// How many episodes one process holds at once.
    #[serde(default)]
    slots: Count<1_024>,
    #[serde(default = "default_timeout")]
    timeout_seconds: Count<86_400>,
}

fn without_trust<'de, D: Deserializer<'de>>(deserializer: D) -> Result<CommandLine, D::Error> {
    Node::convert(deserializer, CommandLine::without_trust)
}

pub fn default_timeout() -> Count<86_400> {
    Count(60)
}

impl From<Settings> for Program {
    fn from(
        Settings { command, state, sandbox, processes, slots, timeout_seconds }: Settings,
    ) -> Self {
        let identity = format!("the program `{}`", command.text());
        let processes = processes.map_or(8, |count| count.0);
        let timeout = Duration::from_secs(timeout_seconds.0 as u64);
        let workers = Workers::new(
            identity,
            processes,
            slots.0,
            timeout,
            Box::new(move || command.command()),
        );
        Self { workers, state, sandbox: sandbox.unwrap_or(true) }
    }
}

impl ExternalEnvironment for Program {
    fn identity(&self) -> String {
        self.workers.identity.clone()
    }

    fn list(&self) -> Result<Listing, Problem> {
        self.workers.list()
    }

    fn start(&self, vars: &Vars) -> Result<Value, Problem> {
        self.state.as_ref().map_or(Ok(json!({})), |state| state.fill(vars))
    }

    fn open(&self, start: &SessionStart) -> Result<(Box<dyn ToolSession>, Observation), Problem> {
        self.workers.open(start)
    }

    fn capacity(&self) -> usize {
        self.workers.capacity
    }

    fn is_sandbox(&self) -> bool {
        self.sandbox
    }
}
