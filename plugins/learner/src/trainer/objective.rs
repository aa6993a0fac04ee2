//! The GRPO loss, one token at a time.
//!
//! ```text
//! ρ    = exp(logp − logp_old)
//! d    = logp_ref − logp;  KL = exp(d) − d − 1
//! loss = −min(ρ·A, clip(ρ, 1 − clip_low, 1 + clip_high)·A) + beta·KL
//! ```

use inoculate_model::Formula;
use serde::{Deserialize, Serialize};

use super::{
    error::{TrainError, require},
    loss::{Example, Loss, Token, TokenLoss},
};

const MAX_LOG_RATIO: f64 = Formula::MAX_LOG_RATIO as f64;

/// How the tokens' losses are averaged over one update.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reduction {
    /// The mean over examples of each example's mean over tokens.
    Grpo,
    /// The mean over all tokens.
    #[default]
    Dapo,
    /// The sum over all tokens, divided by the sum of the examples' token limits.
    DrGrpo,
}

/// The loss that an update descends.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Objective {
    /// How far below 1 the ratio may fall before a discouraged token stops giving a gradient.
    pub clip_low: f64,
    /// How far above 1 it may rise before an encouraged token does.
    pub clip_high: f64,
    /// The weight of the KL divergence from the reference. At 0 the reference is never run.
    pub beta: f64,
    /// How tokens are averaged.
    pub reduction: Reduction,
}

impl Default for Objective {
    fn default() -> Self {
        Self { clip_low: 0.2, clip_high: 0.2, beta: 0.0, reduction: Reduction::default() }
    }
}

impl Objective {
    /// Checks that the settings are in range.
    pub fn check(&self) -> Result<(), TrainError> {
        let Self { clip_low, clip_high, beta, .. } = *self;
        require((0.0..=1.0).contains(&clip_low), "`clip_low` must be from 0 to 1", clip_low)?;
        require(clip_high >= 0.0, "`clip_high` must be 0 or more", clip_high)?;
        require(beta >= 0.0 && beta.is_finite(), "`beta` must be 0 or more", beta)
    }

    /// `beta·KL`
    pub(super) fn kl_penalty(&self, token: Token) -> TokenLoss {
        let gap = f64::from(token.reference_log_prob) - f64::from(token.log_prob);
        let d = gap.clamp(-MAX_LOG_RATIO, MAX_LOG_RATIO);
        let kl = d.exp_m1() - d;
        let gradient = if d == gap { -d.exp_m1() } else { 0.0 };
        TokenLoss { kl, ..TokenLoss::new(self.beta * kl, self.beta * gradient) }
    }
}

impl Loss for Objective {
    fn token(&self, token: Token) -> TokenLoss {
        let ratio = token.ratio();
        let advantage = token.advantage;
        let bounded = ratio.clamp(1.0 - self.clip_low, 1.0 + self.clip_high);
        let clipped = bounded * advantage < ratio * advantage;
        let gain = advantage * if clipped { bounded } else { ratio };
        let penalty = self.kl_penalty(token);
        let gradient = penalty.gradient - if clipped { 0.0 } else { gain };
        TokenLoss { loss: penalty.loss - gain, gradient, ratio, clipped, ..penalty }
    }

    fn formula(&self) -> Option<Formula> {
        let low = 1.0 - self.clip_low as f32;
        let high = 1.0 + self.clip_high as f32;
        Some(Formula::Clipped { low, high, beta: self.beta as f32 })
    }

    fn weights(&self, examples: &[Example]) -> Vec<f64> {
        self.reduction.weights(examples)
    }

    fn uses_reference(&self) -> bool {
        self.beta > 0.0
    }

    fn temperature(&self, example: &Example) -> Option<f32> {
        (self.uses_reference() || example.advantage != 0.0).then_some(example.temperature)
    }

    fn check(&self, example: &Example) -> Result<(), String> {
        let tokens = example.completion.len();
        let log_probs = example.old_log_probs.len();
        if tokens != log_probs {
            Err(format!("has {tokens} tokens but {log_probs} log-probabilities"))
        } else if tokens > example.max_tokens {
            Err(format!("has {tokens} tokens but a limit of {}", example.max_tokens))
        } else if !example.advantage.is_finite() {
            Err(format!("has the advantage {}", example.advantage))
        } else if example.temperature == 0.0 {
            Err("was decoded greedily; training needs a temperature above 0".to_owned())
        } else {
            Ok(())
        }
    }
}

impl Reduction {
    /// The weight of each token of each example. It is fixed over the whole update, so that neither
    /// the split into micro-batches nor the skipping of examples can change the gradient.
    fn weights(self, examples: &[Example]) -> Vec<f64> {
        let tokens: f64 = examples.iter().map(|example| example.completion.len() as f64).sum();
        let limits: f64 = examples.iter().map(|example| example.max_tokens as f64).sum();
        let divisor = |example: &Example| match self {
            Self::Grpo => (examples.len() * example.completion.len()) as f64,
            Self::Dapo => tokens,
            Self::DrGrpo => limits,
        };
        examples.iter().map(|example| divisor(example).max(1.0).recip()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn term(
        objective: Objective,
        log_prob: f32,
        old: f32,
        reference: f32,
        advantage: f64,
    ) -> TokenLoss {
        let prompt = vec![0];
        let completion = vec![0];
        let old_log_probs = vec![old];
        let example = Example {
            prompt,
            completion,
            old_log_probs,
            temperature: 1.0,
            max_tokens: 1,
            advantage,
        };
        objective.token(Token::new(&example, 0, log_prob, reference))
    }

    #[test]
    fn clipping_stops_only_the_moves_that_have_gone_far_enough() {
        let moves = |log_ratio: f32, advantage| {
            term(Objective::default(), -1.0 + log_ratio, -1.0, 0.0, advantage).gradient != 0.0
        };
        assert!(!moves(0.5, 1.0) && moves(0.5, -1.0));
        assert!(moves(-0.5, 1.0) && !moves(-0.5, -1.0));
    }

    #[test]
    fn a_token_that_the_policy_has_abandoned_gives_a_finite_kl_and_gradient() {
        let objective = Objective { beta: 0.1, ..Objective::default() };
        let term = term(objective, -2000.0, -2000.0, -1.0, 1.0);
        assert_eq!(term.kl, MAX_LOG_RATIO.exp_m1() - MAX_LOG_RATIO);
        assert_eq!(term.gradient, -1.0);
    }
}
