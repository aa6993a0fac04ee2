//! What the sampler is asked, and what it answers.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::Limits;

/// One reply to generate.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    /// The tokens to continue.
    pub prompt: Vec<u32>,
    /// The most tokens to generate, the end token included.
    pub max_tokens: usize,
    /// What the logits are divided by. At 0 the likeliest token is always taken.
    pub temperature: f32,
    /// The reply's only source of randomness.
    pub seed: u64,
    /// The tokens that end a reply.
    pub stop: Vec<u32>,
}

/// A finished reply.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Generated {
    /// The sampled tokens, up to and including the end token.
    pub tokens: Vec<u32>,
    /// Each token's log-probability at the job's temperature, or at 1 if that was 0.
    pub log_probs: Vec<f32>,
    /// Whether an end token came before the limit cut the reply off.
    pub stopped: bool,
}

/// Why one job gave no reply. The others are not affected, unless the device failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum JobError {
    /// The prompt and the longest allowed reply do not fit into the model's context.
    #[error(
        "a prompt of {prompt} tokens and a reply of up to {max_tokens} exceed the model's context of {context}"
    )]
    TooLong {
        /// The prompt's length.
        prompt: usize,
        /// The reply's limit.
        max_tokens: usize,
        /// The model's context length.
        context: usize,
    },
    /// There is nothing to continue.
    #[error("the prompt is empty")]
    EmptyPrompt,
    /// The prompt came from another model's tokenizer.
    #[error("token {0} is outside the model's vocabulary")]
    UnknownToken(u32),
    /// The temperature is negative or not a number.
    #[error("the temperature must be 0 or more, but is {0}")]
    BadTemperature(f32),
    /// The adapter does not belong to the sampler's model.
    #[error("the adapter was made for another model")]
    WrongAdapter,
    /// The weights are so large that the arithmetic overflowed.
    #[error("the model's logits are not finite; if it was being trained, it has diverged")]
    NotFinite,
    /// The device failed. No job of the call has a reply.
    #[error("{0}")]
    DeviceFailed(String),
}

impl Job {
    /// One number in `[0, 1)` for each token. The token is the one at which the cumulative probability passes it.
    pub fn uniforms(&self) -> Uniforms {
        Uniforms(Xoshiro256PlusPlus::seed_from_u64(self.seed))
    }

    /// Says why a model with these `limits` cannot answer it.
    pub fn check(&self, limits: Limits) -> Result<(), JobError> {
        let (prompt, max_tokens) = (self.prompt.len(), self.max_tokens);
        if prompt == 0 {
            return Err(JobError::EmptyPrompt);
        }
        if prompt.saturating_add(max_tokens) > limits.context_length {
            return Err(JobError::TooLong { prompt, max_tokens, context: limits.context_length });
        }
        if !(self.temperature >= 0.0 && self.temperature.is_finite()) {
            return Err(JobError::BadTemperature(self.temperature));
        }
        limits.unknown_token(&self.prompt).map(JobError::UnknownToken).map_or(Ok(()), Err)
    }
}

/// The endless random numbers of one [`Job`].
pub struct Uniforms(Xoshiro256PlusPlus);

impl Iterator for Uniforms {
    type Item = f64;

    fn next(&mut self) -> Option<f64> {
        Some(self.0.random())
    }
}
