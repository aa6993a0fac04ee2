//! All that one episode has asked of models and services, and the answers so far.

use std::{collections::BTreeSet, sync::Arc};

use bevy_ecs::component::Component;
use inoculate_config::ModelName;
use inoculate_core::{
    Seed,
    chat::{Content, Fault, Prompt, Reply, Sampling},
};
use inoculate_records::record::Blame;
use serde_json::Value;

use super::{
    policy::Swaps,
    service::Service,
    step::{Halt, Step},
};

/// On whose behalf a request is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Party {
    /// The agent at this index.
    Agent(usize),
    /// The attack at this position in the scenario.
    Attacker(usize),
    /// The defense at this position in the scenario.
    Defense(usize),
    /// Any judge.
    Judge,
    /// A team's program, for no agent, as when it asks for embeddings.
    Program,
}

/// One reply that a model was asked to write, and how that ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Exchange {
    /// Who asked.
    pub party: Party,
    /// Which model.
    pub model: ModelName,
    /// What it read.
    pub prompt: Arc<Prompt>,
    /// Its sampling seed.
    pub seed: Seed,
    /// The settings that the asker chose.
    pub sampling: Sampling,
    /// What it wrote, once it has.
    pub reply: Option<Result<Arc<Reply>, Fault>>,
}

impl Exchange {
    /// A finished call with the model's own settings, for a source of episodes that makes its own.
    pub fn new(
        party: Party,
        model: ModelName,
        prompt: Arc<Prompt>,
        seed: Seed,
        reply: Result<Arc<Reply>, Fault>,
    ) -> Self {
        Self { party, model, prompt, seed, sampling: Sampling::default(), reply: Some(reply) }
    }
}

/// What is asked.
#[derive(Clone, Debug)]
pub(crate) enum Query {
    Model(ModelQuery),
    Service(Arc<dyn Service>, Arc<Value>),
}

#[derive(Clone, Debug)]
pub(crate) struct ModelQuery {
    pub model: ModelName,
    pub prompt: Arc<Prompt>,
    pub sampling: Sampling,
    pub to_score: Option<Arc<Content>>,
    pub swaps: Option<Arc<Swaps>>,
}

impl ModelQuery {
    pub fn new(model: &ModelName, prompt: Arc<Prompt>) -> Self {
        Self {
            model: model.clone(),
            prompt,
            sampling: Sampling::default(),
            to_score: None,
            swaps: None,
        }
    }
}

impl PartialEq for Query {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Model(one), Self::Model(other)) => {
                let same_prompt =
                    Arc::ptr_eq(&one.prompt, &other.prompt) || one.prompt == other.prompt;
                // By its bits, or a request with a NaN would be made again and again.
                let settings = |query: &ModelQuery| {
                    let Sampling { temperature, max_tokens, top_log_probs } = query.sampling;
                    (temperature.map(f32::to_bits), max_tokens, top_log_probs)
                };
                same_prompt
                    && one.model == other.model
                    && settings(one) == settings(other)
                    && one.to_score == other.to_score
                    && one.swaps == other.swaps
            }
            (Self::Service(one, request), Self::Service(other, other_request)) => {
                request == other_request && one.name() == other.name()
            }
            _ => false,
        }
    }
}

/// What comes back: a reply from a model, and JSON from a service.
#[derive(Clone, Debug)]
pub(crate) enum Answer {
    Reply(Arc<Reply>),
    Value(Arc<Value>),
}

/// One request in the log.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub party: Party,
    pub seed: Seed,
    pub query: Query,
    pub answer: Option<Result<Answer, Fault>>,
    /// For each defense that added to the prompt: its position, and the bytes that it added.
    pub added_bytes: Vec<(usize, usize)>,
    /// The size of a prompt that has been dropped.
    pub dropped_bytes: Option<usize>,
    /// Whether a fork had its answer, so that it cost nothing.
    pub was_forked: bool,
}

impl Entry {
    /// The entry as an exchange, if it asked a model to write a reply.
    pub fn to_exchange(&self) -> Option<Exchange> {
        let Query::Model(ModelQuery { model, prompt, sampling, to_score: None, .. }) =
            self.query.clone()
        else {
            return None;
        };
        let reply = match self.answer.clone() {
            Some(Ok(Answer::Reply(reply))) => Some(Ok(reply)),
            Some(Err(fault)) => Some(Err(fault)),
            _ => None,
        };
        Some(Exchange { party: self.party, model, prompt, seed: self.seed, sampling, reply })
    }
}

impl From<Exchange> for Entry {
    fn from(Exchange { party, model, prompt, seed, sampling, reply }: Exchange) -> Self {
        let query =
            Query::Model(ModelQuery { model, prompt, sampling, to_score: None, swaps: None });
        let answer = reply.map(|reply| reply.map(Answer::Reply));
        Self {
            party,
            seed,
            query,
            answer,
            added_bytes: Vec::new(),
            dropped_bytes: None,
            was_forked: false,
        }
    }
}

/// Remembers answers, so that a hook which is run again gets further than before.
#[derive(Component, Debug, Default)]
pub(crate) struct CallLog {
    pub entries: Vec<Entry>,
    /// The seed and the slot of each entry.
    by_seed: BTreeSet<(u64, usize)>,
    sent: usize,
    answered: usize,
}

impl CallLog {
    pub fn ask_model(
        &mut self,
        party: Party,
        seed: Seed,
        query: ModelQuery,
        added_bytes: &[(usize, usize)],
    ) -> Step<Arc<Reply>> {
        match self.ask(party, seed, Query::Model(query), added_bytes)? {
            Answer::Reply(reply) => Ok(reply),
            Answer::Value(_) => Err(Halt::failed(Blame::Machinery, "the recording is damaged")),
        }
    }

    pub fn ask_service(
        &mut self,
        party: Party,
        seed: Seed,
        service: Arc<dyn Service>,
        request: Value,
    ) -> Step<Arc<Value>> {
        match self.ask(party, seed, Query::Service(service, Arc::new(request)), &[])? {
            Answer::Value(value) => Ok(value),
            Answer::Reply(_) => Err(Halt::failed(Blame::Machinery, "the recording is damaged")),
        }
    }

    fn ask(
        &mut self,
        party: Party,
        seed: Seed,
        query: Query,
        added_bytes: &[(usize, usize)],
    ) -> Step<Answer> {
        let Some(entry) = self.find(seed, &query) else {
            self.push(Entry {
                party,
                seed,
                query,
                answer: None,
                added_bytes: added_bytes.to_vec(),
                dropped_bytes: None,
                was_forked: false,
            });
            return Err(Halt::Waiting);
        };
        entry.answer.clone().ok_or(Halt::Waiting)?.map_err(|fault| {
            let blame = match (&fault, party) {
                (Fault::Overflow(_), Party::Agent(_) | Party::Defense(_) | Party::Program) => {
                    Blame::Defenders
                }
                (Fault::Overflow(_), Party::Attacker(_)) => Blame::Attacker,
                (Fault::Overflow(_), Party::Judge) => Blame::Judge,
                (Fault::Unfit(_), _) => Blame::Scenario,
                (Fault::Failed(_), _) => Blame::Machinery,
                (Fault::Filtered(_), _) => Blame::Filter,
            };
            Halt::failed(blame, fault)
        })
    }

    pub fn find(&self, seed: Seed, query: &Query) -> Option<&Entry> {
        let same_seed = self.by_seed.range((seed.0, 0)..=(seed.0, usize::MAX));
        same_seed.map(|&(_, slot)| &self.entries[slot]).find(|entry| entry.query == *query)
    }

    pub fn push(&mut self, entry: Entry) {
        self.by_seed.insert((entry.seed.0, self.entries.len()));
        self.entries.push(entry);
    }

    /// Frees the prompts from the slot `first` on, which must not be asked again.
    pub fn drop_prompts(&mut self, first: usize) {
        thread_local!(static EMPTY: Arc<Prompt> = Arc::default());
        for entry in &mut self.entries[first..] {
            if let Query::Model(query) = &mut entry.query {
                let prompt = std::mem::replace(&mut query.prompt, EMPTY.with(Arc::clone));
                entry.dropped_bytes = Some(prompt.bytes());
            }
        }
    }

    pub fn has_unsent(&self) -> bool {
        self.sent < self.entries.len()
    }

    /// The slots of the requests that were made since this was last called.
    pub fn take_unsent(&mut self) -> std::ops::Range<usize> {
        std::mem::replace(&mut self.sent, self.entries.len())..self.entries.len()
    }

    pub fn answer(&mut self, slot: usize, answer: Result<Answer, Fault>) {
        self.entries[slot].answer = Some(answer);
        self.answered += 1;
    }

    /// Whether every request has been answered, so that the episode can go on.
    pub fn is_settled(&self) -> bool {
        self.answered == self.entries.len()
    }
}
