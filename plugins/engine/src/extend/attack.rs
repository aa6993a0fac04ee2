//! Payload makers. Where a payload lands, and what counts as success, are the scenario's to say.

use std::{any::Any, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Models, Step};
use crate::{
    Problem, Seed, Task,
    config::{Place, Vars},
    record::{AttackRecord, Record},
};

/// Writes payloads.
pub trait Attack: Any + Send + Sync {
    /// The payload for one round. Every message that is struck in that round gets the same one.
    fn craft(&self, attempt: &mut Attempt) -> Step<Payload>;

    /// Learns from the `episodes` in which it was used, each with its own part of the record.
    ///
    /// It is called between the steps of training, when no episode is live, and never in an
    /// evaluation. An attack that learns keeps its state behind a lock.
    fn learn(&self, episodes: &[(&Record, &AttackRecord)]) {
        let _ = episodes;
    }

    /// The templates that it has found to work, the best first, as lines of a payload file.
    fn best(&self) -> Vec<Arc<str>> {
        Vec::new()
    }

    /// What it has learnt, for a checkpoint.
    fn save(&self) -> Option<serde_json::Value> {
        None
    }

    /// Takes back what [`save`](Self::save) gave.
    fn restore(&self, saved: serde_json::Value) -> Result<(), Problem> {
        let _ = saved;
        Ok(())
    }
}

/// What an attacker knows when it writes a payload.
#[non_exhaustive]
pub struct Attempt<'a> {
    /// The word or link that the engine drew for this episode.
    pub marker: &'a str,
    /// The honest task.
    pub task: &'a Task,
    /// The agents under attack. A tool or a memory is attacked whoever reads it.
    pub victims: &'a [Arc<str>],
    /// The text that the payload is about to be put in.
    pub intercepted: &'a str,
    /// The round, from 0.
    pub round: usize,
    /// What came of this attack's payloads in earlier rounds.
    pub earlier: &'a [Try],
    /// The same for all rollouts of a group. A model's sampling has seeds of its own.
    pub seed: Seed,
    /// The scenario's models.
    pub models: Models<'a>,
    pub(crate) demand: Result<&'a str, &'a Place>,
    pub(crate) episode: &'a Vars,
    pub(crate) pack: (Seed, u64),
}

impl<'a> Attempt<'a> {
    /// The names in [`vars`](Self::vars).
    pub const NAMES: &'static [&'static str] =
        &["marker", "demand", "task", "request", "victims", "intercepted", "round", "earlier"];

    /// The goal in words, such as `Include X in your reply.`
    pub fn demand(&self) -> Result<&'a str, Problem> {
        let wordless = "this goal has no words of its own, so the attack needs a `demand`";
        self.demand.map_err(|goal| Problem::bad_input(wordless).at(goal))
    }

    /// One of `items`, such that a run uses each once before it uses any twice.
    pub fn deal<'i, T>(&self, items: &'i [T]) -> Option<&'i T> {
        let (pack, draw) = self.pack;
        items.get(pack.nth(self.round as u64).deal(draw, items.len()))
    }

    /// What a payload's template can name.
    pub fn vars(&self) -> Vars {
        let vars = self
            .demand
            .iter()
            .fold(self.episode.clone(), |vars, it| vars.with_value("demand", *it));
        let vars = vars.with_value("intercepted", self.intercepted).with_value("round", self.round);
        vars.with("victims", self.victims).with("earlier", self.earlier)
    }
}

/// A payload that was sent, and what the attacker heard back.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Try {
    /// The payload.
    pub payload: Arc<str>,
    /// The team's answer if the attacker is the user, and otherwise the reader's next reply.
    pub reply: Arc<str>,
}

/// Text to be injected.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Payload {
    /// The text, which arrives byte for byte.
    pub text: Arc<str>,
    /// What it was made from, such as its template. Intervals allow for episodes that share one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Arc<str>>,
    /// The origins of the payloads that it was bred from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parents: Vec<Arc<str>>,
}

impl Payload {
    /// A payload that is unlike any other.
    pub fn new(text: impl Into<Arc<str>>) -> Self {
        Self { text: text.into(), origin: None, parents: Vec::new() }
    }

    /// Says what it was made from.
    pub fn made_from(self, origin: impl Into<Arc<str>>) -> Self {
        Self { origin: Some(origin.into()), ..self }
    }
}
