//! What a server can tell of a reply that its text does not show.

use serde::{Deserialize, Serialize};

/// Why a reply may not be all that the model meant to say, apart from the token limit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Flaw {
    /// The provider's filter ended it, or withheld it.
    Filtered,
    /// It ended with an error, or for a reason that is not known. This is what the server said.
    Interrupted(String),
    /// This text is marked as reasoning, but doubtfully, as by a closing tag that nothing opened. It
    /// is kept private, though a client could have shown it.
    StrayTag(String),
}
