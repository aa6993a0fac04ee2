//! Searches the training cases for payloads, against the team as it is in this step.

mod opponents;
mod queries;
mod target;

pub use opponents::{Opponents, SavedOpponents};
pub use queries::{replay, search};
pub use target::Target;
