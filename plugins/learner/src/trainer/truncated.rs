//! The GRPO loss for replies that another engine sampled: truncated importance sampling.
//!
//! A server's probabilities differ slightly from the trainer's, though the weights are the same.
//! The ratio `ρ` corrects for that. Clipping would take it for a step that has gone too far, and
//! drop the token; here it is only kept from growing past a cap.

use inoculate_model::Formula;

use super::{
    loss::{Example, Loss, Token, TokenLoss},
    objective::Objective,
};

/// Each token's gradient is that of its log-probability, times `−min(ρ, cap)·A`.
pub struct Truncated {
    /// Gives the KL term and the reduction.
    pub objective: Objective,
    /// The largest importance ratio.
    pub cap: f64,
}

impl Truncated {
    /// The usual cap.
    pub const CAP: f64 = 2.0;
}

impl Loss for Truncated {
    fn token(&self, token: Token) -> TokenLoss {
        let ratio = token.ratio();
        let gain = ratio.min(self.cap) * token.advantage;
        let penalty = self.objective.kl_penalty(token);
        let loss = penalty.loss - gain;
        let gradient = penalty.gradient - gain;
        TokenLoss { loss, gradient, ratio, clipped: ratio > self.cap, ..penalty }
    }

    fn formula(&self) -> Option<Formula> {
        Some(Formula::Truncated { cap: self.cap as f32, beta: self.objective.beta as f32 })
    }

    fn weights(&self, examples: &[Example]) -> Vec<f64> {
        self.objective.weights(examples)
    }

    fn uses_reference(&self) -> bool {
        self.objective.uses_reference()
    }

    fn temperature(&self, example: &Example) -> Option<f32> {
        self.objective.temperature(example)
    }

    fn check(&self, example: &Example) -> Result<(), String> {
        Loss::check(&self.objective, example)
    }
}
