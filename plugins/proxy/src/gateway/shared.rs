//! What all of the gateway's requests use.

use std::sync::{Arc, Mutex, atomic::Ordering::Relaxed};

use inoculate_engine::sim::Deployed;
use inoculate_rules::Sessions;

use super::{approval::Approver, log::DecisionLog, metrics::Metrics, provider::Provider};
use crate::stored::StoredResponses;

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
}

/// Counts a request as open for as long as it lives.
pub struct Open(pub Arc<Shared>);

impl Drop for Open {
    fn drop(&mut self) {
        self.0.metrics.open.fetch_sub(1, Relaxed);
    }
}
