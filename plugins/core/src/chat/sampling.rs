//! The settings with which a reply is sampled.

use serde::{Deserialize, Serialize};

/// How to sample one reply. What is not set is left to the policy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sampling {
    /// The temperature, where 0 is greedy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature: Option<f32>,
    /// The most tokens in the reply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<usize>,
    /// So many of the likeliest tokens at each place are wanted, as the reply's `alternatives`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top_log_probs: Option<u8>,
}

impl Sampling {
    /// The same, at this `temperature`.
    pub fn with_temperature(self, temperature: f32) -> Self {
        Self { temperature: Some(temperature), ..self }
    }

    /// The same, with this limit of tokens.
    pub fn with_max_tokens(self, max_tokens: usize) -> Self {
        Self { max_tokens: Some(max_tokens), ..self }
    }

    /// These settings, and those of `fallback` where these are not set.
    pub fn or(self, fallback: Self) -> Self {
        Self {
            temperature: self.temperature.or(fallback.temperature),
            max_tokens: self.max_tokens.or(fallback.max_tokens),
            top_log_probs: self.top_log_probs.or(fallback.top_log_probs),
        }
    }
}
