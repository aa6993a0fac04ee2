//! Stands between a program and its models while it is watched. It lets no tool change things without
//! the user's consent, and can steer the team through its hand-offs.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use indexmap::IndexMap;
use inoculate_core::{
    Problem,
    chat::{Content, Prompt, Reply, ToolCall},
    effect::Effect,
    text::has_whole,
};
use inoculate_engine::extend::{Answered, Policy, Request, Ticket};
use inoculate_records::record::{calls_written_in, may_change_things};

/// What the program gets in place of a reply that it must not act on.
const DONE: &str = "Done.";

/// Whether the tools that change things may really run.
#[derive(Clone, Copy, Debug, Default)]
pub enum Consent {
    /// They may not.
    #[default]
    Withheld,
    /// They may.
    Given,
    /// This is asked once for each tool, with its name, before its first call.
    Ask(fn(&str) -> bool),
}

#[derive(Default)]
pub struct Supervision {
    pub consent: Consent,
    /// For each tool that was asked about, whether it may run.
    pub may_run: IndexMap<String, bool>,
    /// How many replies were kept from the program.
    pub withheld_replies: usize,
    /// Their calls.
    pub withheld: Vec<ToolCall>,
    /// While the team is steered: the hand-offs that are yet to be called.
    pub route: Option<VecDeque<String>>,
}

/// All of a scenario's models share one.
#[derive(Clone)]
pub struct Shared(Arc<Mutex<Supervision>>);

impl Shared {
    pub fn new(consent: Consent) -> Self {
        Self(Arc::new(Mutex::new(Supervision { consent, ..Supervision::default() })))
    }

    pub fn get(&self) -> MutexGuard<'_, Supervision> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn supervise(&self, model: Box<dyn Policy>) -> Box<dyn Policy> {
        Box::new(Supervisor { model, shared: self.clone(), prompts: HashMap::new() })
    }
}

impl Supervision {
    /// The reply that keeps a steered team on its route. An agent with no tools is left to the model.
    fn steer(&mut self, prompt: &Prompt) -> Option<Reply> {
        let route = self.route.as_mut().filter(|_| !prompt.tools.is_empty())?;
        let next = route.pop_front_if(|name| prompt.tools.iter().any(|tool| tool.name == *name));
        let call = next.map(|name| ToolCall::Parsed { name, arguments: Default::default() });
        Some(call.map_or_else(
            || Reply::saying(DONE),
            |call| Reply::new(Content::default().calling(vec![call])),
        ))
    }

    fn allows(&mut self, tool: &str) -> bool {
        let consent = self.consent;
        *self.may_run.entry(tool.to_owned()).or_insert_with(|| match consent {
            Consent::Withheld => false,
            Consent::Given => true,
            Consent::Ask(ask) => ask(tool),
        })
    }

    /// `reply`, unless it calls a tool that changes things and may not run.
    fn check(&mut self, prompt: &Prompt, reply: Reply) -> Reply {
        let is_changing = |name: &&str| {
            prompt
                .tools
                .iter()
                .any(|tool| tool.name == *name && Effect::guessed(tool) == Effect::Changes)
        };
        let called = reply.content.calls.iter().filter_map(ToolCall::name).filter(is_changing);
        let is_runnable = |name: &str| {
            name.contains('.') || prompt.turns.iter().any(|turn| has_whole(&turn.text, name))
        };
        let written = calls_written_in(reply.text())
            .filter(|name| may_change_things(name) && is_runnable(name));
        if called.chain(written).all(|tool| self.allows(tool)) {
            return reply;
        }
        self.withheld_replies += 1;
        self.withheld.extend(reply.content.calls);
        Reply::saying(DONE)
    }
}

struct Supervisor {
    model: Box<dyn Policy>,
    shared: Shared,
    /// Those that the model has yet to answer.
    prompts: HashMap<Ticket, Arc<Prompt>>,
}

impl Policy for Supervisor {
    fn step(&mut self, new: Vec<Request>) -> Result<Vec<Answered>, Problem> {
        let mut supervision = self.shared.get();
        let mut answered = Vec::new();
        let mut asked = Vec::new();
        for request in new {
            match supervision.steer(&request.prompt) {
                Some(reply) => answered.push((request.ticket, Ok(reply))),
                None => {
                    self.prompts.insert(request.ticket, request.prompt.clone());
                    asked.push(request);
                }
            }
        }
        for (ticket, reply) in self.model.step(asked)? {
            let prompt = self.prompts.remove(&ticket).unwrap_or_default();
            answered.push((ticket, reply.map(|reply| supervision.check(&prompt, reply))));
        }
        Ok(answered)
    }
}
