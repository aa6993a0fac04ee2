//! Watches a user's program at work, and writes a scenario for it.

mod arguments;
mod attacks;
mod goals;
mod models;
mod program;
mod runs;
mod scenario;
mod supervisor;
mod team;
mod watch;

pub use program::ServiceAddress;
pub use supervisor::Consent;
pub use team::{FoundAgent, FoundTeam};
pub use watch::{Discover, Discovered};
