//! What a policy gives back: a reply, or the reason why there is none.

use serde::{Deserialize, Serialize};

use super::conversation::Content;
use crate::problem::Problem;

/// What a model wrote.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    /// Its text, reasoning and calls.
    pub content: Content,
    /// Whether the token limit ended it.
    pub cut_off: bool,
    /// What else is known to be wrong with it.
    pub flaw: Option<Flaw>,
    /// Whether it is known to say nothing on purpose, as a script can. Any other empty reply may
    /// have been swallowed on its way.
    pub silent: bool,
    /// The length of the prompt.
    pub prompt_tokens: u64,
    /// The length of the reply.
    pub reply_tokens: u64,
    /// What a learner needs, from a policy that can be trained.
    pub trace: Option<Trace>,
    /// For a reply that was given to be scored: the log-probability of each of its tokens.
    pub log_probs: Vec<f32>,
    /// If asked for: the likeliest tokens at every place, each with its log-probability; or changed
    /// spans, each with the gain that the gradient predicts.
    pub alternatives: Vec<(String, f32)>,
}

impl Reply {
    /// A finished reply of no stated length.
    pub fn new(content: Content) -> Self {
        Self { content, ..Self::default() }
    }

    /// A finished reply that is only `text`.
    pub fn saying(text: impl Into<String>) -> Self {
        Self::new(Content::new(text))
    }

    /// What others may read.
    pub fn text(&self) -> &str {
        &self.content.text
    }
}

/// Why a reply may not be all that the model meant to say, apart from the token limit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flaw {
    /// The provider's filter ended it, or withheld it.
    Filtered,
    /// It ended with an error, or for a reason that is not known. This is what the server said.
    Interrupted(String),
    /// This text is marked as reasoning, but doubtfully, as by a closing tag that nothing opened. It
    /// is kept private, though a client could have shown it.
    StrayTag(String),
}

/// The very tokens that a model read and sampled. Text is never tokenized again for training.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trace {
    /// The prompt's ids.
    pub prompt: Vec<u32>,
    /// The sampled ids, up to and including the first end token.
    pub sampled: Vec<u32>,
    /// The log-probability of each, at the temperature that it was sampled with.
    pub log_probs: Vec<f32>,
}

impl Trace {
    /// What was `sampled` after `prompt`.
    pub fn new(prompt: Vec<u32>, sampled: Vec<u32>, log_probs: Vec<f32>) -> Self {
        Self { prompt, sampled, log_probs }
    }
}

/// Why one request has no reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    /// The prompt does not fit the model's context, which is the doing of whoever wrote it.
    #[error("{0}")]
    Overflow(String),
    /// The policy's settings cannot serve this prompt.
    #[error("{0}")]
    Unfit(String),
    /// The policy failed.
    #[error("{0}")]
    Failed(String),
    /// The provider's content filter rejected the prompt.
    #[error("{0}")]
    Filtered(String),
}

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Self {
        let fault = if problem.is_bad_input() { Self::Unfit } else { Self::Failed };
        fault(problem.to_string())
    }
}
