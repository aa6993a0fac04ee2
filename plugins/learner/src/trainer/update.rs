//! Computes a loss's gradient, and takes a step.

use inoculate_model::{Adapter, Model, Place, Sequence};

use super::{
    error::{TrainError, require},
    loss::{CrossEntropy, Example, Loss, Token},
    objective::Objective,
    optimizer::{self, Moments, Optimizer},
    stats::{Tally, UpdateStats},
};

/// An adapter in training, with its reference policy and its optimiser's state.
pub struct Trainer {
    model: Model,
    pub(super) adapter: Adapter,
    pub(super) reference: Adapter,
    objective: Objective,
    optimizer: Optimizer,
    pub(super) moments: Moments,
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
        self.gradient_of(&self.objective, examples)
    }

    /// Takes one step of [`CrossEntropy`]. Only the examples' prompts and completions are read.
    pub fn imitate(
        &mut self,
        examples: &[Example],
        learning_rate: f64,
    ) -> Result<UpdateStats, TrainError> {
        self.descend(&CrossEntropy, examples, learning_rate)
    }

    /// Takes one step on any `loss`. After an error nothing has changed.
    pub fn descend(
        &mut self,
        loss: &dyn Loss,
        examples: &[Example],
        learning_rate: f64,
    ) -> Result<UpdateStats, TrainError> {
        let (stats, gradient) = self.gradient_of(loss, examples)?;
        self.step(stats, &gradient, learning_rate)
    }

    /// Makes the current weights the reference, and starts the optimiser afresh.
    pub fn restart(&mut self) {
        self.reference = self.adapter.clone();
        self.moments = Moments::zeros(self.adapter.values().len());
    }

    fn gradient_of(
        &self,
        loss: &dyn Loss,
        examples: &[Example],
    ) -> Result<(UpdateStats, Vec<f32>), TrainError> {
        let mut sequences = Vec::with_capacity(examples.len());
        for (index, example) in examples.iter().enumerate() {
            let invalid = |problem| TrainError::Invalid(format!("example {index} {problem}"));
            loss.check(example).map_err(invalid)?;
            let (completion, temperature) = match loss.temperature(example) {
                Some(temperature) => (&example.completion[..], temperature),
                None => (&[][..], 1.0),
            };
            sequences.push(Sequence { prompt: &example.prompt, completion, temperature });
        }
        let budget = self.optimizer.micro_batch_tokens;
        let reference = (loss.uses_reference() && !self.reference.is(&self.adapter))
            .then(|| self.model.score(Some(&self.reference), &sequences, budget))
            .transpose()?;

        let (weights, mut tally) = (loss.weights(examples), Tally::default());
        let gradient = self.model.gradient(&self.adapter, &sequences, budget, |place, score| {
            let Place { sequence, token } = place;
            let reference = reference.as_ref().map_or(score, |scores| scores[sequence][token]);
            let part = loss.token(Token::new(
                &examples[sequence],
                token,
                score.log_prob,
                reference.log_prob,
            ));
            tally.add(part, weights[sequence], score.entropy);
            (weights[sequence] * part.gradient) as f32
        })?;
        Ok((tally.finish(loss.uses_reference(), optimizer::norm(&gradient)), gradient))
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
