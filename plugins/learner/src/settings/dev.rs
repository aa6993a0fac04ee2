//! Checks on the dev split, which choose the checkpoint.

use inoculate_config::Count;
use serde::Deserialize;

#[derive(Clone, Copy, Deserialize)]
#[serde(default)]
pub struct Dev {
    /// Steps from one check to the next. The default is a quarter of the run.
    pub every: Option<Count<10_000_000>>,
    /// Attacked episodes in each.
    pub episodes: Count<100_000_000>,
    /// Training stops after so many checks in a row that are worse than the best.
    pub patience: Count<10_000_000>,
}

impl Default for Dev {
    fn default() -> Self {
        Self { every: None, episodes: Count(40), patience: Count(2) }
    }
}
