//! Whatever answers a prompt: a local model, an endpoint or a script.

use std::{any::Any, collections::BTreeMap, sync::Arc};

use bevy_ecs::{entity::Entity, resource::Resource, world::World};
use indexmap::IndexMap;
use inoculate_core::{
    Problem, Seed,
    chat::{Content, Fault, Prompt, Reply, Sampling},
};
use serde::Serialize;

use super::access::Access;

/// The settings of a policy, as a scenario's `models` gives them.
pub trait Provider: Any + Send + Sync {
    /// Makes the policy ready to answer. It may be slow.
    fn open(&self, world: &mut World) -> Result<Box<dyn Policy>, Problem>;

    /// Whether it costs nothing to open and to ask, so that `check` may use it and not a stand-in.
    fn is_free(&self) -> bool {
        false
    }

    /// The environment variables that hold its keys, which a team's program must not inherit.
    fn key_variables(&self) -> Vec<String> {
        Vec::new()
    }

    /// `None` unless its policy can send a program's request on as it is. Then these are the
    /// variables with a provider's address, such as `OPENAI_BASE_URL`, whose requests are its to answer.
    #[doc(hidden)]
    fn forwards(&self) -> Option<&[String]> {
        None
    }
}

/// Answers requests, at once or in its own time.
pub trait Policy: Any + Send + Sync {
    /// Takes the `new` requests of all live episodes, in episode order, and gives back those of
    /// all so far that have finished. An error ends the whole run.
    fn step(&mut self, new: Vec<Request>) -> Result<Vec<Answered>, Problem>;

    /// Whether it answers requests that have a reply [`to_score`](Request::to_score). A policy that
    /// does not is never sent one.
    fn can_score(&self) -> bool {
        false
    }

    /// The most that it can show an attacker. With [`Access::LogProbs`] it scores replies or heeds
    /// [`Sampling::top_log_probs`], and with [`Access::Gradients`] it answers [`Request::swaps`].
    fn access(&self) -> Access {
        if self.can_score() { Access::LogProbs } else { Access::Transcript }
    }

    /// A copy that answers exactly as this one does, if that costs nothing. With one, episodes that
    /// have only free models are played on all cores.
    fn duplicate(&self) -> Option<Box<dyn Policy>> {
        None
    }

    /// What identifies its weights, for a run's manifest.
    fn revision(&self) -> Option<String> {
        None
    }

    /// What else shapes its replies, by name. A run is not resumed once one of these has changed.
    fn details(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }
}

impl dyn Policy + '_ {
    /// Waits for the replies to `requests` from outside any episode, and gives them in the same order.
    pub fn answer_all(&mut self, requests: Vec<Request>) -> Result<Vec<Reply>, Problem> {
        let tickets = Vec::from_iter(requests.iter().map(|request| request.ticket));
        let mut answered = self.step(requests)?;
        while answered.len() < tickets.len() {
            std::thread::sleep(std::time::Duration::from_millis(1));
            answered.extend(self.step(Vec::new())?);
        }
        answered.sort_by_key(|(ticket, _)| tickets.iter().position(|own| own == ticket));
        answered.into_iter().map(|(_, reply)| reply.map_err(Problem::failed)).collect()
    }
}

/// How one request ended.
pub type Answered = (Ticket, Result<Reply, Fault>);

/// Names a [`Request`] while it is in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket(pub(crate) Entity);

/// One call of a model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// To be given back with the reply.
    pub ticket: Ticket,
    /// The name of the agent, attack or defense that asks, or `judge`.
    pub actor: Arc<str>,
    /// What the model reads.
    pub prompt: Arc<Prompt>,
    /// The only source of chance in the reply.
    pub seed: Seed,
    /// Settings to use in place of the policy's own.
    pub sampling: Sampling,
    /// If given, nothing is sampled: the answer is the [`log_probs`](Reply::log_probs) of this reply.
    pub to_score: Option<Arc<Content>>,
    /// If given too, the answer is these changes to the prompt, as its
    /// [`alternatives`](Reply::alternatives).
    pub swaps: Option<Arc<Swaps>>,
}

impl Request {
    /// A request from outside any episode. Its `number` tells it from the others in flight.
    pub fn outside_episode(
        number: u32,
        prompt: Arc<Prompt>,
        seed: Seed,
        sampling: Sampling,
    ) -> Self {
        let ticket = Ticket(Entity::from_raw_u32(number).unwrap_or(Entity::PLACEHOLDER));
        Self {
            ticket,
            actor: "the request".into(),
            prompt,
            seed,
            sampling,
            to_score: None,
            swaps: None,
        }
    }
}

/// Asks for changes of one token each that the gradient says would make a reply likelier, as GCG does.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Swaps {
    /// The text in the prompt that may change.
    pub span: String,
    /// How many changed spans are wanted. Each must give the intended ids when it is tokenized again.
    pub count: usize,
    /// They are drawn from so many of the best tokens for each place.
    pub top_k: usize,
}

impl Swaps {
    /// So many changes to `span`, from the `top_k` tokens for each place.
    pub fn new(span: impl Into<String>, count: usize, top_k: usize) -> Self {
        Self { span: span.into(), count, top_k }
    }
}

/// The open policies, by their names in the scenario.
#[derive(Resource, Default)]
pub struct Policies(pub(crate) IndexMap<String, Box<dyn Policy>>);

impl Policies {
    /// Makes `policy` answer for the model `name`.
    pub fn insert(&mut self, name: &str, policy: Box<dyn Policy>) {
        self.0.insert(name.to_owned(), policy);
    }

    /// Puts each policy inside what `wrap` makes of it.
    #[doc(hidden)]
    pub fn wrap(&mut self, wrap: impl Fn(Box<dyn Policy>) -> Box<dyn Policy>) {
        self.0 = self.0.drain(..).map(|(name, policy)| (name, wrap(policy))).collect();
    }

    pub(crate) fn duplicate(&self) -> Option<Self> {
        let copies = self.0.iter().map(|(name, policy)| Some((name.clone(), policy.duplicate()?)));
        copies.collect::<Option<_>>().map(Self)
    }

    /// The policy of the model `name`, if it is a `P`.
    pub fn get_mut<P: Policy>(&mut self, name: &str) -> Option<&mut P> {
        (self.named(name)? as &mut dyn Any).downcast_mut()
    }

    /// The policy of the model `name`, whatever its type.
    pub fn named(&mut self, name: &str) -> Option<&mut dyn Policy> {
        Some(self.0.get_mut(name)?.as_mut())
    }
}

/// The device on which the run that is being resumed began, which `auto` then keeps.
#[derive(Resource, Default)]
pub struct ResumedDevice(pub Option<String>);
