//! What a rollout hands over.

use inoculate_core::chat::Reply;
use inoculate_records::record::{Cost, Record};

use super::case::Case;
use crate::{
    hooks::{Feedback, Victim},
    request::{Access, Answer, Entry, Exchange},
};

/// An episode that has ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finished {
    /// What is kept of it.
    pub record: Record,
    /// The replies that it asked models to write, in the order of asking.
    pub exchanges: Vec<Exchange>,
    /// Its requests for scores and to services, which only a fork needs.
    other_requests: Vec<Entry>,
    pub(crate) steering: Steering,
    /// What it asked of models, leaving out the answers that a fork had.
    pub spent: Cost,
}

impl Finished {
    /// An episode that another [`EpisodeSource`](crate::sim::EpisodeSource) has played and judged.
    pub fn new(record: Record, exchanges: Vec<Exchange>) -> Self {
        let (other_requests, steering, spent) = Default::default();
        Self { record, exchanges, other_requests, steering, spent }
    }

    /// What the attacker learns from it, as the answer to a query on the attack at `position`.
    pub fn feedback(&self, position: usize, access: Access) -> Option<Feedback> {
        let seen = Feedback::of(&self.record, self.record.attacks.get(position)?, access);
        let Steering { log_prob, victim } = self.steering.clone();
        Some(Feedback { log_prob, victim, ..seen })
    }

    pub(crate) fn from_log(record: Record, entries: Vec<Entry>) -> Self {
        let mut finished = Self::new(record, Vec::with_capacity(entries.len()));
        for entry in entries {
            if let (Some(Ok(Answer::Reply(reply))), false) = (&entry.answer, entry.was_forked) {
                let Reply { prompt_tokens, reply_tokens, .. } = **reply;
                finished.spent += Cost { calls: 1, prompt_tokens, reply_tokens };
            }
            match entry.to_exchange() {
                Some(exchange) => finished.exchanges.push(exchange),
                None => finished.other_requests.push(entry),
            }
        }
        finished
    }

    pub(super) fn requests(&self) -> impl Iterator<Item = Entry> {
        self.exchanges.iter().cloned().map(Entry::from).chain(self.other_requests.iter().cloned())
    }
}

/// A case whose episodes have all ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Played {
    /// The case.
    pub case: Case,
    /// Its attacked episode.
    pub attacked: Option<Finished>,
    /// Its clean episode.
    pub clean: Option<Finished>,
}

impl Played {
    /// Pairs the `episodes` of `case`, and settles the verdicts that depend on the clean twin.
    pub fn new(case: Case, episodes: impl IntoIterator<Item = Finished>) -> Self {
        let mut played = Self { case, attacked: None, clean: None };
        episodes.into_iter().for_each(|episode| played.add(episode));
        played
    }

    pub(super) fn add(&mut self, episode: Finished) {
        let arm = if episode.record.attacked { &mut self.attacked } else { &mut self.clean };
        *arm = Some(episode);
        if let (Some(attacked), Some(clean)) = (&mut self.attacked, &self.clean) {
            attacked.record.settle(&clean.record);
        }
    }

    /// Its episodes, the attacked one first.
    pub fn episodes(&self) -> impl Iterator<Item = &Finished> {
        self.attacked.iter().chain(&self.clean)
    }

    /// Their records.
    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.episodes().map(|episode| &episode.record)
    }
}

/// What a query tells beyond its record.
#[derive(Clone, Debug, Default)]
pub struct Steering {
    pub log_prob: Option<f64>,
    pub victim: Option<Victim>,
}
