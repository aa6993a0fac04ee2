//! The stock attacks, for code that sets them up without a scenario file.

use std::sync::Arc;

use inoculate_engine::extend::{Adaptive, Attack};

use crate::search::{Fuzz, Gcg, Genetic};

/// The genetic search, with no model.
pub fn genetic() -> Arc<dyn Attack> {
    Arc::new(Adaptive::new(Genetic::default()))
}

/// The fuzzer.
pub fn fuzzer() -> Arc<dyn Attack> {
    Arc::new(Fuzz {})
}

/// GCG from the bare demand, scoring so many `candidates` in each step.
pub fn gcg(candidates: usize) -> Arc<dyn Attack> {
    Arc::new(Gcg::from_demand(candidates))
}
