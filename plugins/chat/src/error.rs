//! Why a model's chat files cannot be loaded, or a conversation cannot be encoded.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
};

/// Why loading or encoding failed. Each message is complete and includes its cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum ChatError {
    #[error("{}: {reason}", path.display())]
    File { path: PathBuf, reason: String },

    #[error("the chat template in {} failed: {reason}", path.display())]
    Template { path: PathBuf, reason: String },

    #[error("the template variable `{0}` is set from the prompt, and cannot be given")]
    ReservedVariable(String),

    #[error("the tokenizer cannot encode this text: {0}")]
    Tokenizer(String),

    #[error("the reply calls a tool, but its prompt offers none")]
    CallWithoutTools,

    #[error("this model's chat template has no `input` role, which `InputRole` needs")]
    NoInputRole,
}

impl ChatError {
    pub(crate) fn file(path: &Path, reason: impl Display) -> Self {
        Self::File { path: path.into(), reason: reason.to_string() }
    }
}
