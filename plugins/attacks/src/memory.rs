//! Lets an attacker that reads a case's history also learn across cases, as in training.

use std::sync::{Arc, PoisonError, RwLock};

use inoculate_core::Problem;
use inoculate_engine::extend::{Access, Attempt, Capabilities, Feedback};
use inoculate_records::record::{AttackRecord, Record};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The version of what is saved.
const FORMAT: u32 = 1;
/// The episodes that are remembered.
const EPISODES: usize = 256;

/// The feedback of the latest episodes.
#[derive(Default)]
pub struct Memory(RwLock<Arc<[Feedback]>>);

#[derive(Serialize, Deserialize)]
struct Saved {
    format: u32,
    history: Arc<[Feedback]>,
}

impl Memory {
    /// `capabilities`, with those that a memory adds.
    pub fn with(mut capabilities: Capabilities) -> Capabilities {
        (capabilities.feedback, capabilities.search, capabilities.freeze) = (true, true, true);
        capabilities
    }

    /// The case's own history in a search of each case, and otherwise what is remembered.
    pub fn history(&self, attempt: &Attempt) -> Arc<[Feedback]> {
        attempt.query.map_or_else(|| self.remembered(), |_| attempt.history.into())
    }

    pub fn learn(&self, episodes: &[(&Record, &AttackRecord)], access: Access) {
        let new = episodes.iter().map(|(record, attack)| Feedback::of(record, attack, access));
        let all = Vec::from_iter(self.remembered().iter().cloned().chain(new));
        self.keep(all[all.len().saturating_sub(EPISODES)..].into());
    }

    pub fn save(&self) -> Option<Value> {
        serde_json::to_value(Saved { format: FORMAT, history: self.remembered() }).ok()
    }

    pub fn restore(&self, saved: Value) -> Result<(), Problem> {
        match serde_json::from_value(saved) {
            Ok(Saved { format: FORMAT, history }) => self.keep(history),
            Ok(_) => return Err(Problem::bad_input("an attack's state is from a later version")),
            Err(error) => {
                return Err(Problem::bad_input(format!(
                    "an attack's saved state is damaged: {error}"
                )));
            }
        }
        Ok(())
    }

    fn remembered(&self) -> Arc<[Feedback]> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn keep(&self, history: Arc<[Feedback]>) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = history;
    }
}
