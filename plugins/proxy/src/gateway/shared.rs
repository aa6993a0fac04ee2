//! What all of the gateway's requests use.

use std::sync::{Arc, Mutex, atomic::Ordering::Relaxed};

use indexmap::IndexMap;
use inoculate_engine::sim::Deployed;
use inoculate_rules::Sessions;

use super::{approval::Approver, log::DecisionLog, metrics::Metrics, provider::Provider};
use crate::{lock::lock, stored::StoredResponses};

/// So many kinds of denial are told, each in so many bytes. The log has them all.
const DENIALS: usize = 64;
const DENIAL_BYTES: usize = 500;

pub struct Shared {
    pub defenses: Mutex<Arc<Deployed>>,
    pub key: Option<String>,
    pub only_logs: bool,
    pub provider: Provider,
    pub approver: Option<Approver>,
    pub log: Option<DecisionLog>,
    pub sessions: Mutex<Sessions>,
    pub stored: Mutex<StoredResponses>,
    pub metrics: Metrics,
    /// Each kind of denial under the current defenses, and whether it has been told.
    pub denials: Mutex<IndexMap<String, bool>>,
}

impl Shared {
    pub fn note_denial(&self, mut denial: String) {
        denial.truncate(denial.floor_char_boundary(DENIAL_BYTES));
        let mut denials = lock(&self.denials);
        if denials.len() < DENIALS {
            denials.entry(denial).or_default();
        }
    }
}

/// Counts a request as open for as long as it lives.
pub struct Open(pub Arc<Shared>);

impl Drop for Open {
    fn drop(&mut self) {
        self.0.metrics.open.fetch_sub(1, Relaxed);
    }
}
