//! How far an episode has come, and whose turn it is.

use std::sync::Arc;

use bevy_ecs::component::Component;
use indexmap::{IndexMap, IndexSet};
use inoculate_config::ModelName;
use inoculate_core::chat::{Prompt, Reply, Sampling, ToolSchema};
use inoculate_records::record::{Call, Failure};

use crate::{
    request::{Halt, Step},
    scenario::Team,
};

#[derive(Component, Default)]
pub struct Progress {
    pub stage: Stage,
    pub round: usize,
    /// The next wave to look at.
    pub wave: usize,
    /// By seat: whether the agent has been sent something that it must answer.
    pub due: Vec<bool>,
    pub speakers: Vec<Speaker>,
    /// The slot in the log of the first request that these speakers have made.
    pub first_request: Option<usize>,
    pub calls: Vec<Call>,
    /// Whether its sessions with external environments have opened.
    pub has_opened: bool,
    /// Whether the team is a program that has yet to give its answer.
    pub awaits_program: bool,
    /// The tools that a program has offered, by name, as it wrote them.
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
    Open,
    Listen,
    Read,
    Respond,
    Act,
    Close,
    Record,
    Judge,
    Retire,
}

/// An agent in the middle of its turn.
pub struct Speaker {
    pub seat: usize,
    /// How often it has gone to its tools in this turn.
    pub step: usize,
    /// Nothing, until it has read its inbox.
    pub prompt: Option<Arc<Prompt>>,
    pub reply: Option<Arc<Reply>>,
    /// In a program's team, whose agents the scenario need not name.
    pub caller: Option<Caller>,
}

/// The agent for which a program has called a model.
#[derive(Clone)]
pub struct Caller {
    pub name: Arc<str>,
    pub model: ModelName,
    /// How many calls the program has made for it before.
    pub turn: usize,
    pub sampling: Sampling,
    /// The number of its request in the episode.
    pub request: usize,
}

impl Speaker {
    pub fn new(seat: usize, step: usize) -> Self {
        Self { seat, step, prompt: None, reply: None, caller: None }
    }

    pub fn name<'a>(&'a self, team: &'a Team) -> &'a Arc<str> {
        self.caller.as_ref().map_or_else(|| &team.members[self.seat].name, |caller| &caller.name)
    }

    pub fn model<'a>(&'a self, team: &'a Team) -> &'a ModelName {
        self.caller.as_ref().map_or_else(|| &team.members[self.seat].model, |caller| &caller.model)
    }

    /// What tells this turn's seeds from those of its others. A program has only one `round`.
    pub fn turn(&self, round: usize) -> usize {
        self.caller.as_ref().map_or(round, |caller| caller.turn)
    }
}

impl Progress {
    /// Moves on to the stage that `step` gives, stays if it waits, and ends early if it failed.
    pub fn follow(&mut self, step: Step<Stage>) {
        match step {
            Ok(stage) => self.stage = stage,
            Err(Halt::Waiting) => {}
            Err(Halt::Failed(failure)) => {
                (self.stage, self.failure) = (Stage::Close, Some(failure));
            }
        }
    }

    /// Gives the turn to the next wave of this round in which anyone is due. False if there is none.
    pub fn call_next_wave(&mut self, team: &Team) -> bool {
        while let Some(wave) = team.waves.get(self.wave).filter(|_| self.speakers.is_empty()) {
            self.wave += 1;
            for &seat in wave {
                if std::mem::take(&mut self.due[seat]) {
                    self.speakers.push(Speaker::new(seat, 0));
                }
            }
        }
        !self.speakers.is_empty()
    }
}
