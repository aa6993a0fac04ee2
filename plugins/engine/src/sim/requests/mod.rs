//! Asks the agents' models, and finds an answer for every request that an episode has made.

mod dispatch;
mod recording;
mod respond;

pub use dispatch::{collect_answers, send_requests};
pub use recording::{CallId, Recording};
pub use respond::respond;
