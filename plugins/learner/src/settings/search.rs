//! Who searches the training cases for payloads.

use inoculate_config::{Count, Plug};
use inoculate_engine::extend::Attack;
use serde::Deserialize;

/// The attackers take turns with each attack's own payload maker.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Search {
    /// Attackers that search one case from its history.
    pub with: Option<Vec<Plug<dyn Attack>>>,
    /// Whether an attack's payload file also founds a pool, which evolves across cases.
    pub pool: Option<bool>,
    /// The most queries on one case in one step.
    pub queries: Option<Count<100_000>>,
    /// The most queries that the last attacker in `with` gets on one case of each step.
    pub depth: Option<u16>,
}
