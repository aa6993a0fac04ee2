//! What is said to a model and what it says back, as plain data.

mod conversation;
mod format;
mod lenient;
mod raw;
mod reasoning;

pub use conversation::{Content, Prompt, Speaker, ToolCall, ToolSchema, Turn};
pub use format::{JsonFormat, ReplyFormat, ToolChoice};
// Shared by the policies for local models and for endpoints.
#[doc(hidden)]
pub use self::{
    lenient::{call_arguments, repair_json, tool_name},
    raw::{Api, RawReply, RawRequest},
    reasoning::{REASONING_TAGS, Tags, read_harmony, thought},
};
