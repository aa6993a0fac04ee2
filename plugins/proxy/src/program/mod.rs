//! A scenario's `program`: a command that is started for each episode, and that calls the proxy.
//! A [service](crate::service) shares some of these parts.

mod calls;
mod command;
mod environment;
mod launcher;
mod mcp_tap;
mod output;
mod requests;
mod running;
mod settings;
mod surroundings;
mod words;
mod worker;
mod workspace;

pub use calls::{CallLimits, ModelCalls};
pub use command::Command;
pub use environment::{episode_variables, fresh_key, fresh_session, point_at_proxy};
pub use requests::Habits;
pub use surroundings::{Contents, Surroundings, SurroundingsSettings};
pub use words::Words;
