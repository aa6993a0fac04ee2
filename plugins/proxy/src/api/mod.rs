//! The three APIs, as translations to and from the engine's prompts and replies.
//!
//! A reply is whole before any of it is sent, since a call must be judged first. So a stream is all
//! of its events in one body.

mod chat;
mod conversation;
mod error;
mod exchange;
mod messages;
mod parts;
mod responses;
mod route;

pub use conversation::Conversation;
pub use error::ApiError;
pub use exchange::{Answer, Body};
pub use route::Api;
