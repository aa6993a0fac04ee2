//! A team that is a program of the user's, whose calls of models pass through the engine.

use std::{sync::Arc, time::Duration};

use inoculate_config::Vars;
use inoculate_core::{
    Problem, Task,
    chat::{Prompt, RawRequest, Reply, Sampling},
    wire::{self, Limits, Read},
};
use serde::{Deserialize, Serialize};

/// Starts a team's program, once for each episode. It is a scenario's `program`.
pub trait TeamProgram: Send + Sync + 'static {
    /// Starts it. This runs on a worker thread, and may block.
    fn start(&self, start: &ProgramStart) -> Result<Box<dyn RunningProgram>, Problem>;

    /// The most that may run at once. No more episodes than that are live.
    fn capacity(&self) -> usize;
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
    /// The honest task. Payloads are put only into what models read, so the program never gets one.
    pub task: Arc<Task>,
    /// The episode's secret.
    pub canary: Arc<str>,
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
}

/// Something that a program has done.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ProgramEvent {
    /// It has called a model, and waits for the reply.
    Asked(ProgramRequest),
    /// It has ended, with this answer.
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
    /// What the prompt does not show of it.
    #[doc(hidden)]
    #[serde(skip)]
    pub limits: Arc<Limits>,
}

#[doc(hidden)]
impl ProgramRequest {
    /// The error says why `raw` must be refused.
    pub fn read(raw: &Arc<RawRequest>, agent: Option<String>) -> Result<Self, String> {
        let Read { model, prompt, sampling, limits } = wire::read(raw)?;
        Ok(Self { agent, model, prompt, sampling, limits: Arc::new(limits) })
    }

    /// Whether it is for no agent, as a request for embeddings is.
    pub fn is_passed_through(&self) -> bool {
        self.prompt.turns.is_empty() && self.prompt.raw.is_some()
    }
}
