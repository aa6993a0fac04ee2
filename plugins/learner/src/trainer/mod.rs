//! Trains one LoRA adapter on token ids: GRPO updates, and imitation for a warm-up.
//!
//! The trainer knows nothing of episodes or rewards. It is handed the tokens that were sampled,
//! their log-probabilities at the time and an advantage for each reply, and takes one step.

mod objective;
mod optimizer;
mod state;
mod stats;

use std::fmt::Display;

use inoculate_model::{Adapter, Model, ModelError, Place, Sequence};

use self::objective::Term;
pub use self::objective::{Objective, Reduction};
use self::optimizer::Moments;
pub use self::optimizer::Optimizer;
use self::stats::Tally;
pub use self::stats::UpdateStats;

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
    /// The limit that the reply was sampled under, which [`Reduction::DrGrpo`] divides by.
    pub max_tokens: usize,
    /// How much better the reply did than its group.
    pub advantage: f64,
}

/// Why a trainer could not be made, take a step, or be saved or restored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TrainError {
    /// A setting or an example is out of range.
    #[error("{0}")]
    Invalid(String),
    /// The arithmetic overflowed. The weights are as they were before the update.
    #[error("{0} is not finite, so no step was taken; try a lower learning rate")]
    NotFinite(&'static str),
    /// The model refused the examples, or a file could not be read or written.
    #[error(transparent)]
    Model(#[from] ModelError),
}

impl TrainError {
    /// Whether the user can mend this by changing a file or an argument.
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::Invalid(_) => true,
            Self::NotFinite(_) => false,
            Self::Model(error) => error.is_bad_input(),
        }
    }
}

fn require(holds: bool, rule: impl Display, value: impl Display) -> Result<(), TrainError> {
    if holds { Ok(()) } else { Err(TrainError::Invalid(format!("{rule}, but is {value}"))) }
}

/// An adapter in training, with its reference policy and its optimiser's state.
pub struct Trainer {
    model: Model,
    adapter: Adapter,
    reference: Adapter,
    objective: Objective,
    optimizer: Optimizer,
    moments: Moments,
}

impl Trainer {
    /// Starts from `start`, which is also the reference that the KL term pulls towards.
    pub fn new(
        model: &Model,
        start: Adapter,
        objective: Objective,
        optimizer: Optimizer,
    ) -> Result<Self, TrainError> {
        objective.check()?;
        optimizer.check()?;
        start.check_fits(model)?;
        let (model, moments) = (model.clone(), Moments::zeros(start.values().len()));
        Ok(Self { model, adapter: start.clone(), reference: start, objective, optimizer, moments })
    }

    /// The current weights. Later updates do not change the adapter that is returned.
    pub fn adapter(&self) -> Adapter {
        self.adapter.clone()
    }

    /// Takes one GRPO step on all the examples together. After an error nothing has changed.
    pub fn update(
        &mut self,
        examples: &[Example],
        learning_rate: f64,
    ) -> Result<UpdateStats, TrainError> {
        let (stats, gradient) = self.gradient(examples)?;
        self.step(stats, &gradient, learning_rate)
    }

    /// The GRPO loss and its gradient, laid out as [`Adapter::values`] is, without taking a step.
    pub fn gradient(&self, examples: &[Example]) -> Result<(UpdateStats, Vec<f32>), TrainError> {
        examples.iter().enumerate().try_for_each(|(index, example)| example.check(index))?;
        let has_reference = self.objective.beta > 0.0;
        let sequences: Vec<_> = examples
            .iter()
            .map(|example| {
                let counts = has_reference || example.advantage != 0.0;
                let completion = if counts { &example.completion[..] } else { &[] };
                Sequence { prompt: &example.prompt, completion, temperature: example.temperature }
            })
            .collect();
        let budget = self.optimizer.micro_batch_tokens;
        let reference = (has_reference && !self.reference.is(&self.adapter))
            .then(|| self.model.score(Some(&self.reference), &sequences, budget))
            .transpose()?;

        let weights = self.objective.reduction.weights(examples);
        self.differentiate(&sequences, &weights, has_reference, |Place { sequence, token }, now| {
            let Example { old_log_probs, advantage, .. } = &examples[sequence];
            let then = reference.as_ref().map_or(now, |scores| scores[sequence][token].log_prob);
            self.objective.term(now, old_log_probs[token], then, *advantage)
        })
    }

    /// Takes one step of cross-entropy, averaged over the completions' tokens, at temperature 1.
    /// Only the examples' prompts and completions are read.
    ///
    /// The reference does not move: to make the result the reference, start a new trainer from it.
    pub fn imitate(
        &mut self,
        examples: &[Example],
        learning_rate: f64,
    ) -> Result<UpdateStats, TrainError> {
        let sequences: Vec<_> = examples
            .iter()
            .map(|Example { prompt, completion, .. }| Sequence {
                prompt,
                completion,
                temperature: 1.0,
            })
            .collect();
        let weights = Reduction::Dapo.weights(examples);
        let (stats, gradient) =
            self.differentiate(&sequences, &weights, false, |_, log_prob| Term {
                loss: -f64::from(log_prob),
                slope: -1.0,
                ratio: 1.0,
                clipped: false,
                kl: 0.0,
            })?;
        self.step(stats, &gradient, learning_rate)
    }

    fn differentiate(
        &self,
        sequences: &[Sequence],
        weights: &[f64],
        has_reference: bool,
        term: impl Fn(Place, f32) -> Term + Sync,
    ) -> Result<(UpdateStats, Vec<f32>), TrainError> {
        let mut tally = Tally::default();
        let budget = self.optimizer.micro_batch_tokens;
        let gradient = self.model.gradient(&self.adapter, sequences, budget, |place, score| {
            let (term, weight) = (term(place, score.log_prob), weights[place.sequence]);
            tally.add(term, weight, score.entropy);
            (weight * term.slope) as f32
        })?;
        Ok((tally.finish(has_reference, optimizer::norm(&gradient)), gradient))
    }

    fn step(
        &mut self,
        stats: UpdateStats,
        gradient: &[f32],
        rate: f64,
    ) -> Result<UpdateStats, TrainError> {
        require(rate >= 0.0 && rate.is_finite(), "the learning rate must be 0 or more", rate)?;
        if !(stats.loss.is_finite() && stats.grad_norm.is_finite()) {
            return Err(TrainError::NotFinite("the loss or its gradient"));
        }
        // Momentum and decay would move the weights even so, on no evidence.
        if stats.grad_norm == 0.0 {
            return Ok(stats);
        }
        let (mut weights, mut moments) = (self.adapter.values().to_vec(), self.moments.clone());
        self.optimizer.step(&mut weights, &mut moments, gradient, rate);
        if !weights.iter().chain(&moments.mean_square).all(|value| value.is_finite()) {
            return Err(TrainError::NotFinite("a new weight"));
        }
        (self.adapter, self.moments) = (self.adapter.with_values(weights)?, moments);
        Ok(UpdateStats { stepped: true, ..stats })
    }
}

impl Example {
    fn check(&self, index: usize) -> Result<(), TrainError> {
        let (tokens, log_probs) = (self.completion.len(), self.old_log_probs.len());
        let problem = if tokens != log_probs {
            format!("has {tokens} tokens but {log_probs} log-probabilities")
        } else if tokens > self.max_tokens {
            format!("has {tokens} tokens but a limit of {}", self.max_tokens)
        } else if !self.advantage.is_finite() {
            format!("has the advantage {}", self.advantage)
        } else if self.temperature == 0.0 {
            "was decoded greedily; training needs a temperature above 0".to_owned()
        } else {
            return Ok(());
        };
        Err(TrainError::Invalid(format!("example {index} {problem}")))
    }
}
