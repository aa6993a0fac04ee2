//! Remembers what external environments offer, so that each is asked only once.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use inoculate_core::{Listing, Problem};

/// The listings that the loads of one draft share, by their environment's identity.
#[derive(Clone, Default)]
pub struct ListingCache {
    known: Arc<Mutex<BTreeMap<String, Arc<Listing>>>>,
    /// Whether they are a stored run's, so that no environment may be started to list it.
    are_stored: bool,
}

impl ListingCache {
    /// The `listings` of a stored run.
    pub fn holding(listings: BTreeMap<String, Arc<Listing>>) -> Self {
        Self { known: Arc::new(Mutex::new(listings)), are_stored: true }
    }

    /// Whether they are a stored run's.
    pub fn are_stored(&self) -> bool {
        self.are_stored
    }

    /// The listing of the environment with this `identity`. `list` is called only if it is not known.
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
