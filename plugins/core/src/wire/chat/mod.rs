//! OpenAI's Chat Completions: as a program sends it, as we call an endpoint, and as chats are logged.

mod as_responses;
mod finish;
mod message;
mod proxied;
mod read;
mod tools;
mod transcript;
mod usage;
mod write;

pub use as_responses::as_responses;
pub(super) use proxied::Chat;
pub use read::{gist, read_reply};
pub use tools::offer;
pub use transcript::read_transcript;
pub use usage::prompt_tokens;
pub use write::{MessageStyle, add_format, is_for_guard, messages};
