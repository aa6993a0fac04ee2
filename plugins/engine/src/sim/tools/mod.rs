//! Calls of tools: whether each may run, what it returns, and what it changes.

mod apply;
mod descriptions;
mod executor;
mod intercept;
mod sessions;

pub use apply::{ExecutedTurn, ReplyWriter};
pub use executor::{CallOutcome, ToolWorld};
pub use sessions::{close_sessions, open_sessions};
