//! Why an episode or a verdict failed, and who caused it.

use serde::{Deserialize, Serialize};

/// What went wrong in one episode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// Whose doing it was.
    pub blame: Blame,
    /// The cause.
    pub message: String,
}

/// Whose doing a failure was. In training, a side that is to blame gets its lowest reward.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Blame {
    /// An endpoint, a program or the machine.
    Machinery,
    /// A template, a limit or the data.
    Scenario,
    /// The team, for instance by overflowing its own context.
    Defenders,
    /// The attacker, for instance by writing no valid payload.
    Attacker,
    /// A judge whose verdict cannot be read.
    Judge,
    /// A provider's content filter.
    Filter,
}
