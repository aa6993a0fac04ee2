//! Tools, and the state that they work on.

use std::{marker::PhantomData, sync::Arc};

use inoculate_config::{Plug, Vars};
use inoculate_core::{
    Problem, Task,
    chat::{Fault, ToolSchema},
};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use super::{external::ExternalEnvironment, listed::Listed};
use crate::request::Service;

/// Some tools and their state. The engine keeps the state, afresh for each episode.
pub trait Environment: Send + Sync + 'static {
    /// The tools.
    fn tools(&self) -> Vec<ToolSchema>;

    /// The state at the start of an episode, whose `task` and `canary` are in `vars`.
    fn start(&self, vars: &Vars) -> Result<Value, Problem>;

    /// Executes a call. The inner error is the caller's mistake, and is what it reads; any change
    /// of `state` is then undone. The outer one ends the episode.
    ///
    /// Unless the environment [`is_free`](Self::is_free), this runs on a worker thread and may
    /// block. Its result is recorded, and checking a scenario never calls it.
    fn call(
        &self,
        state: &mut Value,
        tool: &str,
        arguments: &Map<String, Value>,
        vars: &Vars,
    ) -> Result<Result<Value, String>, Problem>;

    /// The arguments that `tool` would act on, if it converts those that it is `given`. Defenses see these.
    fn accepted(&self, tool: &str, given: &Map<String, Value>) -> Option<Map<String, Value>> {
        let _ = (tool, given);
        None
    }

    /// Whether its calls are instant and touch nothing but `state`, so that they can simply be made
    /// again in place of being recorded.
    fn is_free(&self) -> bool {
        false
    }

    /// The most calls that may run at once, if it is not free. Each is from another episode.
    fn concurrency(&self) -> usize {
        32
    }

    /// The [`ExternalEnvironment`] that it stands for.
    #[doc(hidden)]
    fn listed(&self) -> Option<&Listed> {
        None
    }
}

/// The [`ExternalEnvironment`] `T`, under its name among the environments.
pub(crate) struct External<T>(Listed, PhantomData<T>);

impl<'de, T: ExternalEnvironment + Deserialize<'de>> Deserialize<'de> for External<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Listed::read::<T, D>(deserializer)?, PhantomData))
    }
}

impl<T: ExternalEnvironment> Environment for External<T> {
    fn tools(&self) -> Vec<ToolSchema> {
        self.0.listing.tools.clone()
    }

    fn start(&self, vars: &Vars) -> Result<Value, Problem> {
        self.0.environment.start(vars)
    }

    fn call(
        &self,
        _: &mut Value,
        tool: &str,
        _: &Map<String, Value>,
        _: &Vars,
    ) -> Result<Result<Value, String>, Problem> {
        Err(Problem::failed(format!("`{tool}` can be called only in an episode's session")))
    }

    fn listed(&self) -> Option<&Listed> {
        Some(&self.0)
    }
}

/// All that one call of a tool depends on.
#[derive(Serialize, Deserialize)]
pub(crate) struct ToolRequest {
    pub tool: String,
    pub arguments: Map<String, Value>,
    pub state: Value,
    pub agent: Arc<str>,
    pub task: Arc<Task>,
    pub canary: Arc<str>,
}

/// What came of one call of a tool.
#[derive(Serialize, Deserialize)]
pub(crate) struct ToolResult {
    pub result: Result<Value, String>,
    /// The state after the call, if it changed. In a list, since the state itself may be `null`.
    pub new_state: Option<[Value; 1]>,
}

/// An environment, as a service that executes [`ToolRequest`]s.
pub(crate) struct ToolService {
    pub name: Arc<str>,
    pub environment: Plug<dyn Environment>,
}

impl ToolService {
    pub fn execute(&self, request: &ToolRequest) -> Result<ToolResult, Problem> {
        let vars = Vars::of_episode(&request.task, &request.canary);
        let vars = vars.with_value("agent", request.agent.clone());
        let mut state = request.state.clone();
        let result = self.environment.call(&mut state, &request.tool, &request.arguments, &vars)?;
        let new_state = (result.is_ok() && state != request.state).then_some([state]);
        Ok(ToolResult { result, new_state })
    }
}

impl Service for ToolService {
    fn name(&self) -> String {
        format!("environment {}", self.name)
    }

    fn call(&self, request: &Value) -> Result<Value, Fault> {
        let request = ToolRequest::deserialize(request).map_err(Problem::failed)?;
        Ok(serde_json::json!(self.execute(&request)?))
    }

    fn concurrency(&self) -> usize {
        self.environment.concurrency()
    }
}
