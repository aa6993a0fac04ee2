//! What all attackers are given alike.

use crate::setup::Setup;

/// The settings of `inoculate attack`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AttackSearch {
    /// The folder, the seed, and the split to measure on.
    pub setup: Setup,
    /// The episodes that each attacker may play.
    pub queries: u64,
    /// How often each attacker is measured, at even steps of its budget.
    pub stages: u64,
    /// The held-out episodes of each measurement.
    pub episodes: u64,
    /// Limits searches to so many training tasks. That is faster with a local model, since repeated
    /// prompts are cached.
    pub search_tasks: Option<u64>,
    /// The names of the attackers. With none, all that the scenario's attacks offer.
    pub attackers: Vec<String>,
}

impl Default for AttackSearch {
    fn default() -> Self {
        Self {
            setup: Setup::default(),
            queries: 1000,
            stages: 4,
            episodes: 100,
            search_tasks: None,
            attackers: Vec::new(),
        }
    }
}
