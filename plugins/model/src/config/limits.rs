//! Which sequences of tokens a model can read.

/// The bounds on a model's input.
#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
pub struct Limits {
    /// Token ids run from 0 up to this.
    pub vocab_size: usize,
    /// The most tokens that a prompt and its reply may hold together.
    pub context_length: usize,
}

impl Limits {
    /// The first of `tokens` that the model has no embedding for.
    pub fn unknown_token(self, tokens: &[u32]) -> Option<u32> {
        tokens.iter().copied().find(|&token| token as usize >= self.vocab_size)
    }
}
