//! Rules on where a call's values may come from. They need no model.
//!
//! A task's [`Provenance`] holds its texts by their authors, and traces a value back to them.
//! [`Rules`] are learnt from honest tasks by a [`Learner`], and checked in tests and in the gateway alike.

mod asking;
mod check;
mod fields;
mod learn;
mod links;
mod matching;
mod provenance;
mod quote;
mod replay;
mod rules;
mod sessions;

pub use check::{Attempt, Verdict};
pub use learn::Learner;
pub use links::{link_spans, without_links};
pub use provenance::Provenance;
pub use replay::{Event, replay_messages};
pub use rules::{Action, Rules, Source, ToolRule};
pub use sessions::{Caller, OpenRequest, Sessions};

/// How often a model whose calls were all denied is asked again, in a test as in the gateway.
pub const RETRIES: usize = 3;
/// What the program reads after that.
pub const REFUSAL: &str = "I could not do that, since the call that it needs is not allowed.";
