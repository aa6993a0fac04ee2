//! Watches a user's program at work, and writes a scenario for it.

mod goals;
mod models;
mod scenario;
mod team;
mod watch;

pub use team::{FoundAgent, FoundTeam};
pub use watch::{Discover, Discovered};
