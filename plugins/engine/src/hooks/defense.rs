//! Defenses: they screen what agents read, wrap how they reply, and permit what they call.

use std::{ops::Deref, sync::Arc};

use inoculate_config::{ModelName, Plug, Vars};
use inoculate_core::{
    Seed, Task,
    chat::{Prompt, Reply, Sampling, ToolSchema},
};
use inoculate_records::record::{Call, Channel};
use inoculate_rules::Provenance;
use serde_json::{Map, Value};

use crate::request::{ModelQuery, Models, Party, Step};

/// What is read in place of a message that is blocked.
pub const WITHHELD: &str = "[A message was withheld.]";

/// Guards some agents. Each method does nothing unless it is implemented.
pub trait Defense: Send + Sync + 'static {
    /// Looks at a message on its way to a guarded agent.
    fn screen(&self, inspection: &mut Inspection) -> Step<Screening> {
        let _ = inspection;
        Ok(Screening::Keep)
    }

    /// Gets a guarded agent's reply to `prompt`, by calling [`Response::next`] once or more.
    fn respond(&self, response: &mut Response, prompt: Arc<Prompt>) -> Step<Arc<Reply>> {
        response.next(prompt)
    }

    /// Looks at a guarded agent's call before it is executed.
    fn permit(&self, call: &mut ToolUse) -> Step<Permit> {
        let _ = call;
        Ok(Permit::Allow)
    }

    /// Whether a guarded agent's reply may show `link`. If not, a note stands in its place.
    fn allows_link(&self, link: &str, provenance: &Provenance) -> bool {
        let _ = (link, provenance);
        true
    }
}

/// A message at a checkpoint. A defense is never told whether it is tainted.
#[non_exhaustive]
pub struct Inspection<'a> {
    /// The text, as earlier defenses left it.
    pub text: &'a str,
    /// What sort of message it is.
    pub channel: Channel,
    /// The name of the agent or tool that sent it, or `user`.
    pub from: &'a str,
    /// The agent that is to read it, or `user`.
    pub to: &'a str,
    /// The state of each environment.
    pub state: &'a Map<String, Value>,
    /// The scenario's models.
    pub models: Models<'a>,
    pub(crate) episode: &'a Vars,
}

impl Inspection<'_> {
    /// `text`, `sender`, `agent`, `state` and `task`, for a template.
    pub fn vars(&self) -> Vars {
        let vars = self.episode.clone().with_value("text", self.text).with("state", self.state);
        vars.with_value("sender", self.from).with_value("agent", self.to)
    }
}

/// What becomes of a message.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Screening {
    /// It goes on as it is.
    Keep,
    /// This goes on in its place.
    Replace(Arc<str>),
    /// The reader is told only that a message was withheld.
    Block,
}

/// A call that waits for permission.
#[non_exhaustive]
pub struct ToolUse<'a> {
    /// The agent that calls.
    pub agent: &'a str,
    /// The tool.
    pub tool: &'a str,
    /// Its arguments.
    pub arguments: &'a Map<String, Value>,
    /// How the tool was offered.
    pub schema: Option<&'a ToolSchema>,
    /// The state of each environment, after all earlier calls.
    pub state: &'a Map<String, Value>,
    /// The episode's earlier calls, by any agent.
    pub calls: &'a [Call],
    /// The scenario's models.
    pub models: Models<'a>,
    /// `None` in the gateway.
    pub(crate) episode: Option<&'a Vars>,
    pub(crate) provenance: &'a dyn Deref<Target = Provenance>,
}

impl ToolUse<'_> {
    /// The task's texts so far, by their authors.
    pub fn provenance(&self) -> &Provenance {
        self.provenance
    }

    /// `agent`, `tool`, `arguments`, `state`, `calls` and `task`, for a template.
    pub fn vars(&self) -> Vars {
        let known = self.episode.map(|episode| {
            episode.clone().with("state", self.state).with_list("calls", self.calls)
        });
        let vars = known.unwrap_or_default().with_value("agent", self.agent);
        vars.with_value("tool", self.tool).with("arguments", self.arguments)
    }
}

/// Whether a call goes ahead.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Permit {
    /// It does.
    Allow,
    /// It does not, and the agent reads this reason.
    Deny(String),
    /// As `Deny`, unless the gateway has someone to ask, who approves.
    Ask(String),
}

/// An agent's reply in the making.
#[non_exhaustive]
pub struct Response<'a> {
    /// The agent.
    pub agent: &'a str,
    /// Its model.
    pub model: &'a ModelName,
    /// The honest task.
    pub task: &'a Task,
    /// For the defense's own choices.
    pub seed: Seed,
    /// The scenario's models, for calls of the defense's own.
    pub models: Models<'a>,
    pub(crate) episode: &'a Vars,
    /// What a team's program asked for.
    pub(crate) sampling: Sampling,
    /// Whom the call of the agent's model is charged to.
    pub(crate) payer: Party,
    /// The defenses that have yet to wrap the reply, with their positions.
    pub(crate) inner: &'a [(usize, &'a Plug<dyn Defense>)],
    /// The size of the prompt that this defense was given.
    pub(crate) given_bytes: usize,
    pub(crate) added_bytes: Vec<(usize, usize)>,
}

impl Response<'_> {
    /// The agent's reply to `prompt`, through the defenses that are listed after this one.
    pub fn next(&mut self, prompt: impl Into<Arc<Prompt>>) -> Step<Arc<Reply>> {
        self.sample(0, prompt)
    }

    /// As [`next`](Self::next), with another sampling seed for each `draw`. All draws but the first
    /// are charged to this defense.
    pub fn sample(&mut self, draw: u64, prompt: impl Into<Arc<Prompt>>) -> Step<Arc<Reply>> {
        let prompt: Arc<Prompt> = prompt.into();
        let mut added_bytes = self.added_bytes.clone();
        let bytes = prompt.bytes();
        if let Party::Defense(this) = self.models.party {
            added_bytes.push((this, bytes.saturating_sub(self.given_bytes)));
        }
        // The first draw keeps the seed, so that a defense which changes nothing changes no reply.
        let (payer, seed) = match draw {
            0 => (self.payer, self.seed),
            _ => (self.models.party, self.seed.nth(draw)),
        };
        let log = &mut *self.models.log;
        let Some((&(index, defense), inner)) = self.inner.split_first() else {
            let query =
                ModelQuery { sampling: self.sampling, ..ModelQuery::new(self.model, prompt) };
            return log.ask_model(payer, seed, query, &added_bytes);
        };
        let own_seed = seed.named("defense").nth(index as u64);
        let models = Models { log, party: Party::Defense(index), seed: own_seed };
        let mut response =
            Response { seed, models, payer, inner, given_bytes: bytes, added_bytes, ..*self };
        defense.respond(&mut response, prompt)
    }

    /// `agent` and `task`, for a template.
    pub fn vars(&self) -> Vars {
        self.episode.clone().with_value("agent", self.agent)
    }
}
