//! The tags that mark tool calls in a reply.

use inoculate_engine::chat::Tags;

pub(crate) const CALL: Tags = Tags { open: "<tool_call>", close: "</tool_call>" };
/// Llama 3 may put this before its calls, which then run to the end of the reply.
pub(crate) const PYTHON_TAG: &str = "<|python_tag|>";
