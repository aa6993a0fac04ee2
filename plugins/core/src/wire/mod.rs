//! The JSON of each API in which models are called.
//!
//! A request is read into a prompt, and what attacks and defenses change in that prompt is patched back
//! into the same JSON. All else reaches the provider as it was sent. Only for a model that does not speak
//! the API is a reply written from its text and calls.

mod answer;
pub mod chat;
mod dialect;
mod fields;
mod gemini;
mod messages;
mod patch;
mod providers;
mod reading;
mod reply;
mod responses;
mod route;
mod stream;
mod texts;

pub use fields::{function_call, function_tool};
pub use patch::patch;
pub use providers::{PROVIDERS, Provider};
pub use reading::Limits;
pub use reply::{as_chat, attach, edit_texts, respond, without_calls};
pub use route::{Read, api_at, counts_tokens, is_auxiliary, read};
pub use stream::{
    LiveText, finish_stream, join_stream, streamed_text, streams, write_ending, write_event,
};

pub use crate::chat::{Api, RawReply, RawRequest};
