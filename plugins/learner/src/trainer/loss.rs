//! What an update learns from, and what it minimises.

use inoculate_model::Formula;

/// One sampled reply, exactly as the sampler saw it.
#[derive(Clone, Debug, PartialEq)]
pub struct Example {
    /// The tokens that the policy read. They are never trained on.
    pub prompt: Vec<u32>,
    /// The tokens that it sampled, the end token included.
    pub completion: Vec<u32>,
    /// The log-probability that each had when it was sampled.
    pub old_log_probs: Vec<f32>,
    /// The temperature that they were sampled at.
    pub temperature: f32,
    /// The limit that the reply was sampled under, which the reduction `DrGrpo` divides by.
    pub max_tokens: usize,
    /// How much better the reply did than its group.
    pub advantage: f64,
}

impl Example {
    /// A `completion` of `prompt` that the policy is to imitate.
    pub fn given(prompt: Vec<u32>, completion: Vec<u32>) -> Self {
        let old_log_probs = vec![0.0; completion.len()];
        let max_tokens = completion.len();
        Self { prompt, completion, old_log_probs, temperature: 1.0, max_tokens, advantage: 1.0 }
    }
}

/// Which weights score an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScoredBy {
    /// Those that are being trained.
    Policy,
    /// The frozen ones.
    Reference,
}

/// A loss that is a weighted sum over the tokens of the examples' completions.
pub trait Loss: Send + Sync + 'static {
    /// One token's part, before it is weighted.
    fn token(&self, token: Token) -> TokenLoss;

    /// The same derivative in a form that a GPU can compute, so that it need not wait for
    /// [`token`](Self::token).
    #[doc(hidden)]
    fn formula(&self) -> Option<Formula> {
        None
    }

    /// For each example, the weight of each of its tokens. The default is the mean over all tokens.
    fn weights(&self, examples: &[Example]) -> Vec<f64> {
        let tokens: usize = examples.iter().map(|example| example.completion.len()).sum();
        vec![(tokens.max(1) as f64).recip(); examples.len()]
    }

    /// Whether it reads [`Token::reference_log_prob`], which takes a further forward pass.
    fn uses_reference(&self) -> bool {
        false
    }

    /// The temperature to compute the log-probabilities of `example` at, or `None` if it can give
    /// no gradient and need not be computed.
    fn temperature(&self, example: &Example) -> Option<f32> {
        Some(example.temperature)
    }

    /// Says what is wrong with an `example` that it cannot use.
    fn check(&self, example: &Example) -> Result<(), String> {
        let _ = example;
        Ok(())
    }
}

/// One token of an example's completion.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Token<'a> {
    /// The example.
    pub example: &'a Example,
    /// The token's position in its completion.
    pub position: usize,
    /// Its log-probability under the weights that are being trained.
    pub log_prob: f32,
    /// The same under the weights that training began with, if the loss asked for it.
    pub reference_log_prob: f32,
    /// The example's advantage, and whatever the twin adds for this token.
    pub advantage: f64,
}

impl<'a> Token<'a> {
    /// The token at `position` of `example`, with its two log-probabilities.
    pub fn new(
        example: &'a Example,
        position: usize,
        log_prob: f32,
        reference_log_prob: f32,
    ) -> Self {
        Self { example, position, log_prob, reference_log_prob, advantage: example.advantage }
    }

    /// Its probability now, over that which it had when it was sampled.
    pub fn ratio(&self) -> f64 {
        (f64::from(self.log_prob) - f64::from(self.example.old_log_probs[self.position])).exp()
    }
}

/// One token's part in a loss.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct TokenLoss {
    /// The loss.
    pub loss: f64,
    /// The derivative of `loss` with respect to the token's log-probability.
    pub gradient: f64,
    /// For the statistics: the importance ratio.
    pub ratio: f64,
    /// For the statistics: whether the ratio was clipped.
    pub clipped: bool,
    /// For the statistics: the KL divergence from the reference.
    pub kl: f64,
}

impl TokenLoss {
    /// A `loss`, and its `gradient` with respect to the token's log-probability.
    pub fn new(loss: f64, gradient: f64) -> Self {
        Self { loss, gradient, ratio: 1.0, clipped: false, kl: 0.0 }
    }
}

/// Supervised fine-tuning: the mean negative log-probability of the completions, at temperature 1.
pub struct CrossEntropy;

impl Loss for CrossEntropy {
    fn token(&self, token: Token) -> TokenLoss {
        TokenLoss::new(-f64::from(token.log_prob), -1.0)
    }

    fn formula(&self) -> Option<Formula> {
        Some(Formula::Likelihood)
    }

    fn temperature(&self, _: &Example) -> Option<f32> {
        Some(1.0)
    }
}
