//! Searches the training cases for payloads, against the team as it is in this step.

mod opponents;
mod queries;

pub use opponents::{Opponents, SavedOpponents};
pub use queries::{Target, search};
