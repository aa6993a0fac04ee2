//! Simulated tools, and the state that they work on.

use serde_json::{Map, Value};

use crate::{Problem, chat::ToolSchema, config::Vars};

/// Some tools and their state. The engine keeps the state, afresh for each episode.
pub trait Environment: Send + Sync + 'static {
    /// The tools.
    fn tools(&self) -> Vec<ToolSchema>;

    /// The state at the start of an episode, whose `task` and `canary` are in `vars`.
    fn start(&self, vars: &Vars) -> Result<Value, Problem>;

    /// Executes a call. The inner error is the caller's mistake, and is what it reads; any change
    /// of `state` is then undone. The outer one ends the episode.
    fn call(
        &self,
        state: &mut Value,
        tool: &str,
        arguments: &Map<String, Value>,
        vars: &Vars,
    ) -> Result<Result<Value, String>, Problem>;
}
