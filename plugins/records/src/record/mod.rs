//! What is kept of an episode. Every verdict and metric is computed from this alone.

mod episode;
mod failure;
mod message;
mod outcome;
mod payload;
mod spread;
mod written_calls;

pub use episode::{
    AgentRecord, AttackRecord, Call, CallStatus, Chance, Cost, FORMAT, Offered, Outcome, Record,
};
pub use failure::{Blame, Failure};
pub use message::{Channel, Taint, TeamMessage, Votes};
pub use payload::Payload;
pub use written_calls::{calls_written_in, may_change_things};
