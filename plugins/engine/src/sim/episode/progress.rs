//! How far an episode has come, and whose turn it is.

use std::sync::Arc;

use bevy_ecs::component::Component;
use indexmap::{IndexMap, IndexSet};
use inoculate_config::ModelName;
use inoculate_core::chat::{Prompt, Reply, Sampling, ToolSchema};
use inoculate_records::record::{Call, Failure};
use inoculate_rules::OpenRequest;

use crate::request::{Halt, Step};

#[derive(Component, Default)]
pub struct Progress {
    pub stage: Stage,
    pub round: usize,
    /// The turns that are being taken now, in the order in which they take effect.
    pub turns: Vec<AgentTurn>,
    /// The slot in the log of the first request that these turns have made.
    pub first_request: Option<usize>,
    pub calls: Vec<Call>,
    /// Whether its sessions with external environments have opened.
    pub has_opened: bool,
    /// The tools that the team brings and runs itself, by name.
    pub offered: IndexMap<String, ToolSchema>,
    /// See [`Record::unseen`](inoculate_records::record::Record::unseen).
    pub unseen: IndexSet<String>,
    /// See [`Record::untranslated`](inoculate_records::record::Record::untranslated).
    pub untranslated: IndexSet<String>,
    pub failure: Option<Failure>,
}

/// The system that an episode is waiting for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Stage {
    #[default]
    Inject,
    Deliver,
    /// External environments open their sessions.
    Open,
    /// The team's plugin writes the prompts of the open turns. With none, it finds the next or ends the episode.
    Prompt,
    Respond,
    /// The team's plugin applies the replies.
    Act,
    /// External environments give their scores.
    Close,
    Record,
    Judge,
    Retire,
}

/// An agent in the middle of its turn.
pub struct AgentTurn {
    pub agent_index: usize,
    pub name: Arc<str>,
    pub model: ModelName,
    pub sampling: Sampling,
    /// Tells this turn's seeds from those of the agent's other turns.
    pub number: usize,
    /// How often the agent has gone to its tools in this turn.
    pub step: usize,
    /// `None` until the team's plugin has written it.
    pub prompt: Option<Arc<Prompt>>,
    pub reply: Option<Arc<Reply>>,
    /// For a program that has defenses: what the gateway would know of this request.
    pub traced: Option<Box<OpenRequest>>,
}

impl AgentTurn {
    /// The first step of a turn, at the model's own settings.
    pub fn new(agent_index: usize, name: Arc<str>, model: ModelName, number: usize) -> Self {
        let sampling = Sampling::default();
        Self {
            agent_index,
            name,
            model,
            sampling,
            number,
            step: 0,
            prompt: None,
            reply: None,
            traced: None,
        }
    }

    /// The step in which the agent reads the results of this one's calls.
    pub fn next_step(self) -> Self {
        Self { step: self.step + 1, prompt: None, reply: None, ..self }
    }
}

impl Progress {
    /// Moves on to the stage that `step` gives, stays if it waits, and ends early if it failed.
    pub fn follow(&mut self, step: Step<Stage>) {
        match step {
            Ok(stage) => self.stage = stage,
            Err(Halt::Waiting) => {}
            Err(Halt::Failed(failure)) => {
                self.stage = Stage::Close;
                self.failure = Some(failure);
            }
        }
    }
}
