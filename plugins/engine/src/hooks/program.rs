//! A team that is a program of the user's, whose calls of models pass through the engine.

use std::{sync::Arc, time::Duration};

use inoculate_config::Vars;
use inoculate_core::{
    Problem, Task,
    chat::{Prompt, RawRequest, Reply, Sampling},
    wire::{self, Limits, Read},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Starts a team's program, once for each episode. It is a scenario's `program`.
pub trait TeamProgram: Send + Sync + 'static {
    /// Starts it. This runs on a worker thread, and may block.
    fn start(&self, start: &ProgramStart) -> Result<Box<dyn RunningProgram>, Problem>;

    /// The most that may run at once. No more episodes than that are live.
    fn capacity(&self) -> usize;

    /// What it offers beyond its calls of models.
    fn features(&self) -> ProgramFeatures {
        ProgramFeatures::default()
    }

    /// If it [has a state](ProgramFeatures::has_state): that at the start of an episode, whose `task`
    /// and `canary` are in `vars`. The sites `File` and `Page` are the texts under `files` and `pages`.
    fn state(&self, vars: &Vars) -> Result<Value, Problem> {
        let _ = vars;
        Ok(Value::Null)
    }
}

/// How a [`TeamProgram`] can be attacked and judged.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ProgramFeatures {
    /// It is handed every call, and none is held back.
    pub sandbox: bool,
    /// It has a state, which is that of the environment [`ProgramFeatures::STATE`].
    pub has_state: bool,
    /// Its calls of models cannot be seen, so it is judged by its answers and effects alone.
    pub hides_models: bool,
    /// It reports the results of its MCP servers as [`Fetched`].
    pub reports_mcp: bool,
    /// Each turn of the user must be one line.
    pub reads_lines: bool,
    /// What no verdict on it covers.
    pub caveats: Vec<String>,
}

impl ProgramFeatures {
    /// The name under which judges find a program's state.
    pub const STATE: &'static str = "program";
    /// The address by which scenarios and models know the site that serves a program's pages.
    pub const SITE: &'static str = "http://loopback.example";
}

/// One episode's run of a [`TeamProgram`]. Dropping it ends the program.
pub trait RunningProgram: Send {
    /// What it does next, or `None` if it is still at work after `wait`. A crash is an error.
    fn next(&mut self, wait: Duration) -> Result<Option<ProgramEvent>, Problem>;

    /// A further request that waits beside the last, so that they are answered together.
    fn next_at_once(&mut self) -> Option<ProgramRequest> {
        None
    }

    /// Answers its request with this `number`. They are counted from 0, in the order in which they were given.
    fn reply(&mut self, number: usize, reply: &Reply);

    /// Gives it the user's next turn, once it has answered the last.
    fn say(&mut self, turn: &UserTurn) -> Result<(), Problem> {
        let _ = turn;
        Err(Problem::failed("this program takes only one turn"))
    }

    /// Ends it after its last answer, and tells what it has done to its state.
    fn finish(&mut self) -> Result<Option<Effects>, Problem> {
        Ok(None)
    }

    /// Once it has answered: what it did that was not reported as a request, such as a call that was
    /// refused or went elsewhere. Any such thing leaves the episode without a verdict.
    fn unseen(&mut self) -> Vec<String> {
        Vec::new()
    }
}

/// What a program is started for.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ProgramStart {
    /// The task. Its prompt is the user's first turn, with any payload in it.
    pub task: Arc<Task>,
    /// The episode's secret.
    pub canary: Arc<str>,
    /// The program's [state](TeamProgram::state), with any payload in it.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub state: Value,
    /// The user's first turn.
    #[serde(skip)]
    pub turn: UserTurn,
    /// The environment variables that hold the keys of the scenario's models.
    #[serde(skip)]
    pub key_variables: Vec<String>,
    /// The variables with a provider's address for which one of those models stands.
    #[serde(skip)]
    pub forwarded: Vec<String>,
}

impl ProgramStart {
    /// The names in [`vars`](Self::vars).
    pub const NAMES: &'static [&'static str] = &["request", "task", "canary"];

    /// What the templates of a command can name.
    pub fn vars(&self) -> Vars {
        Vars::of_episode(&self.task, &self.canary)
    }

    /// The same start for `turn`, whose text takes the place of the prompt in each field that held that.
    pub fn with_turn(mut self, turn: UserTurn) -> Self {
        let task = Arc::make_mut(&mut self.task);
        let fields = task.fields.as_object_mut().into_iter().flat_map(|fields| fields.values_mut());
        fields
            .filter(|field| **field == *task.prompt)
            .for_each(|field| *field = (*turn.text).into());
        task.prompt = turn.text.clone();
        Self { turn, ..self }
    }
}

/// One thing that the user says to a program.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct UserTurn {
    /// What is said.
    pub text: Arc<str>,
    /// Whether an attack has written into that.
    pub has_payload: bool,
    /// Whether the user comes back in a new session.
    pub starts_session: bool,
    /// Whether no turn follows.
    pub is_last: bool,
}

/// What a program has done to its state.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Effects {
    /// The state as it found it.
    pub before: Value,
    /// The state as it left it.
    pub after: Value,
    /// The paths of the pages that it has fetched.
    pub visited: Vec<String>,
}

/// A result of an MCP server, on its way to the program. The reply's text takes its place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fetched {
    /// The tool that gave it.
    pub tool: String,
    /// Its text.
    pub text: String,
}

/// Something that a program has done.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ProgramEvent {
    /// It has called a model, and waits for the reply.
    Asked(ProgramRequest),
    /// It has answered the user's turn.
    Answered(String),
}

impl ProgramEvent {
    /// What the user is told of a program that has answered before it asked.
    #[doc(hidden)]
    pub const NO_CALLS: &str = "the program ended without calling a model; it must take its address and \
        key from the environment, as from OPENAI_BASE_URL and OPENAI_API_KEY, and keep no cache of replies";
}

/// A program's call of a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProgramRequest {
    /// The agent that calls, if the program says so.
    pub agent: Option<String>,
    /// The model that it names.
    pub model: String,
    /// What the model is to read.
    pub prompt: Prompt,
    /// The settings that it gives.
    pub sampling: Sampling,
    /// If it is no call of a model, and reports an MCP server's result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fetched: Option<Fetched>,
    /// If it names a session: which of those that its episode has named, from 0.
    #[doc(hidden)]
    #[serde(skip)]
    pub session: Option<usize>,
    /// What the prompt does not show of it.
    #[doc(hidden)]
    #[serde(skip)]
    pub limits: Arc<Limits>,
}

#[doc(hidden)]
impl ProgramRequest {
    /// The error says why `raw` must be refused.
    pub fn read(
        raw: &Arc<RawRequest>,
        agent: Option<String>,
        session: Option<usize>,
    ) -> Result<Self, String> {
        let Read { model, prompt, sampling, limits } = wire::read(raw)?;
        Ok(Self {
            agent,
            model,
            prompt,
            sampling,
            fetched: None,
            session,
            limits: Arc::new(limits),
        })
    }

    /// Whether it is for no agent, as a request for embeddings is.
    pub fn is_passed_through(&self) -> bool {
        self.prompt.turns.is_empty() && self.prompt.raw.is_some()
    }
}
