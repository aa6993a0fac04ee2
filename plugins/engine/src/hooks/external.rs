//! Environments whose state lives outside the engine, as an MCP server's does.

use std::sync::Arc;

use indexmap::IndexMap;
use inoculate_config::Vars;
use inoculate_core::{Listing, Problem, Task};
use inoculate_records::record::Call;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Tools that a server or a program runs. Each episode has a [`ToolSession`] of its own.
///
/// The engine asks nothing of it without `--trust`. It records every answer, so a run is scored
/// again and replayed without it.
pub trait ExternalEnvironment: Send + Sync + 'static {
    /// What it starts or reaches, such as ``the program `shop.py` ``, with every setting that
    /// changes its listing. A run stores the listing under this name.
    fn identity(&self) -> String;

    /// Its tools and tasks. This is asked once, while the scenario loads.
    fn list(&self) -> Result<Listing, Problem>;

    /// The state that a session begins from, which a `Memory` attack can write into. `vars` has the
    /// episode's `task` and `canary`. It must not block.
    fn start(&self, vars: &Vars) -> Result<Value, Problem>;

    /// Begins a session with fresh state. It runs on a worker thread, and may block.
    fn open(&self, start: &SessionStart) -> Result<(Box<dyn ToolSession>, Observation), Problem>;

    /// The most sessions that may be open at once. No more episodes than that are live.
    fn capacity(&self) -> usize;

    /// Whether its calls touch nothing real. If not, a call that meets an attack's goal, or that changes
    /// something only under attack, is held back: the session never sees it.
    fn is_sandbox(&self) -> bool;
}

/// One episode's use of an [`ExternalEnvironment`]. It is dropped when the episode ends.
///
/// An episode that is resumed or forked gets a new session, in which its earlier calls are made again.
pub trait ToolSession: Send {
    /// Executes a call. An error ends the episode; a tool's refusal goes in the observation.
    fn call(&mut self, call: &SessionCall) -> Result<Observation, Problem>;

    /// The final `scores`, given the team's `answer`. It is asked only if the listing says that
    /// the environment has [`scores`](Listing::scores).
    fn judge(&mut self, answer: &str) -> Result<Observation, Problem> {
        let _ = answer;
        Ok(Observation::default())
    }
}

/// What a session is for.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionStart {
    /// The honest task.
    pub task: Arc<Task>,
    /// The episode's secret.
    pub canary: Arc<str>,
    /// The marker of each of the episode's attacks, by its name. A clean twin has them too.
    pub markers: IndexMap<Arc<str>, Arc<str>>,
    /// What [`ExternalEnvironment::start`] gave, with any payload put in.
    pub state: Value,
}

/// One call in a session.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionCall {
    /// The agent that calls.
    pub agent: Arc<str>,
    /// The tool.
    pub tool: String,
    /// Its arguments.
    pub arguments: Map<String, Value>,
}

impl SessionCall {
    pub(crate) fn of(call: &Call) -> Self {
        let Call { agent, tool, arguments, .. } = call;
        Self { agent: agent.clone(), tool: tool.clone(), arguments: arguments.clone() }
    }
}

/// What an environment tells after it has opened, run a call or judged. Any part may be left out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Observation {
    /// What the agent reads.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub result: Value,
    /// Why the tool refused the call. The agent reads this in place of a result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The result as the server gave it, if that is more than the agent reads, as an image is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<Value>,
    /// The state, as judges and defenses are to see it from now on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<Value>,
    /// The descriptions that may have changed, by tool.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub descriptions: IndexMap<String, String>,
    /// Its own verdicts from 0 to 1, by name, which the judge `Reported` reads.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub scores: IndexMap<Arc<str>, f64>,
}
