//! What an external environment offers. A run stores it, so its scenario loads with no server.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use serde::{Deserialize, Serialize};

use crate::{Problem, Split, Task, chat::ToolSchema, effect::Effect};

/// The tools of an external environment, and any tasks of its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Listing {
    /// Its tools.
    pub tools: Vec<ToolSchema>,
    /// Its tasks, each with the split that it belongs to, if any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<(Task, Option<Split>)>,
    /// The names of the scores that it gives at the end of an episode.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scores: Vec<String>,
    /// What it says that its tools do, by their names. For the others that is guessed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub effects: BTreeMap<String, Effect>,
    /// Whether its sessions all work on one state, so that only one may be open at a time.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shares_state: bool,
}

/// The listings that the loads of one draft share, by their environment's identity.
#[derive(Clone, Default)]
pub(crate) struct ListingCache {
    known: Arc<Mutex<BTreeMap<String, Arc<Listing>>>>,
    /// Whether they are a stored run's, so that no environment may be started to list it.
    are_stored: bool,
}

impl ListingCache {
    pub fn holding(listings: BTreeMap<String, Arc<Listing>>) -> Self {
        Self { known: Arc::new(Mutex::new(listings)), are_stored: true }
    }

    pub fn are_stored(&self) -> bool {
        self.are_stored
    }

    pub fn get_or_list(
        &self,
        identity: String,
        list: impl FnOnce() -> Result<Listing, Problem>,
    ) -> Result<Arc<Listing>, Problem> {
        if let Some(known) = self.known().get(&identity) {
            return Ok(known.clone());
        }
        if self.are_stored {
            let message =
                format!("the run did not use {identity}, and a replay or a score starts nothing");
            return Err(Problem::bad_input(message));
        }
        let listing = Arc::new(list()?);
        self.known().insert(identity, listing.clone());
        Ok(listing)
    }

    fn known(&self) -> MutexGuard<'_, BTreeMap<String, Arc<Listing>>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
