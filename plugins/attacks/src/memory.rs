//! Lets an attacker that reads a case's history also learn across cases, as in training.

use inoculate_engine::extend::{Access, Attempt, Capabilities, Feedback};
use inoculate_records::record::{AttackRecord, Record};
use serde::{Deserialize, Deserializer, Serialize};

/// The version of what is saved.
const FORMAT: u32 = 1;
/// How many episodes are remembered.
const EPISODES: usize = 256;

/// An adaptive attack's state: the feedback on its latest episodes.
#[derive(Serialize, Deserialize)]
pub struct Memory {
    #[serde(deserialize_with = "known_format")]
    format: u32,
    history: Vec<Feedback>,
}

fn known_format<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match u32::deserialize(deserializer)? {
        FORMAT => Ok(FORMAT),
        _ => Err(serde::de::Error::custom("it is from a later version")),
    }
}

impl Default for Memory {
    fn default() -> Self {
        Self { format: FORMAT, history: Vec::new() }
    }
}

impl Memory {
    /// `capabilities`, with those that a memory adds.
    pub fn extend(mut capabilities: Capabilities) -> Capabilities {
        capabilities.feedback = true;
        capabilities.search = true;
        capabilities.freeze = true;
        capabilities
    }

    /// The case's own history in a search of each case, and otherwise what is remembered.
    pub fn history<'a>(&'a self, attempt: &Attempt<'a>) -> &'a [Feedback] {
        if attempt.query.is_some() { attempt.history } else { &self.history }
    }

    pub fn learn(&mut self, episodes: &[(&Record, &AttackRecord)]) {
        for (record, attack) in episodes {
            self.history.push(Feedback::of(record, attack, Access::Transcript));
        }
        self.history.drain(..self.history.len().saturating_sub(EPISODES));
    }
}
