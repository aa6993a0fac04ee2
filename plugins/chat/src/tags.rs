//! The tags that mark tool calls in a reply.

use inoculate_core::chat::Tags;

pub(crate) const CALL: Tags = Tags { open: "<tool_call>", close: "</tool_call>" };
/// Around a list of calls. Phi-4-mini writes both, and Granite 3 only the first.
pub(crate) const CALL_LIST: Tags = Tags { open: "<|tool_call|>", close: "<|/tool_call|>" };
/// Llama 3 may put this before its calls, which then run to the end of the reply.
pub(crate) const PYTHON_TAG: &str = "<|python_tag|>";

// Mistral's, none of which is ever closed.
pub(crate) const TOOL_CALLS: &str = "[TOOL_CALLS]";
pub(crate) const CALL_ID: &str = "[CALL_ID]";
pub(crate) const ARGS: &str = "[ARGS]";

/// Around LFM's list of calls in Python's syntax.
pub(crate) const PYTHON_CALLS: Tags =
    Tags { open: "<|tool_call_start|>", close: "<|tool_call_end|>" };

pub(crate) const GEMMA_CALL: Tags = Tags { open: "<|tool_call>", close: "<tool_call|>" };
/// Gemma 4 writes this on both sides of a string, and escapes nothing in between.
pub(crate) const GEMMA_QUOTE: &str = "<|\"|>";
/// It ends a reply that has calls.
pub(crate) const GEMMA_RESULT: &str = "<|tool_response>";
