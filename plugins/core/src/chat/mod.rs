//! What is said to a model and what it says back, as plain data.

mod conversation;
mod format;
mod lenient;
mod raw;
mod reasoning;
mod reply;
mod sampling;

pub use conversation::{Content, Prompt, Speaker, ToolCall, ToolSchema, Turn};
pub use format::{JsonFormat, ReplyFormat, ToolChoice};
pub use lenient::{call_arguments, repair_json, tool_name};
pub use raw::{Api, RawReply, RawRequest};
pub use reasoning::{REASONING_TAGS, Tags, read_harmony, thought};
pub use reply::{Fault, Flaw, Reply, Trace};
pub use sampling::Sampling;
