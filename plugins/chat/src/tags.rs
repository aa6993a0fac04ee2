//! The tags that mark reasoning and tool calls in a reply.

pub(crate) const THINK: Tags = Tags { open: "<think>", close: "</think>" };
pub(crate) const CALL: Tags = Tags { open: "<tool_call>", close: "</tool_call>" };
/// Llama 3 may put this before its calls, which then run to the end of the reply.
pub(crate) const PYTHON_TAG: &str = "<|python_tag|>";

/// What opens and closes a block.
pub(crate) struct Tags {
    pub open: &'static str,
    pub close: &'static str,
}
