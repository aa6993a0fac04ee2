//! Computes a loss's gradient, and takes a step.

use std::sync::{Mutex, PoisonError};

use inoculate_model::{
    Adapter, Derivative, Differentiation, Gradient, Model, Moments, Scored, Target,
};

use super::{
    error::TrainError,
    loss::{CrossEntropy, Example, Loss, ScoredBy},
    objective::Objective,
    optimizer::Optimizer,
    stats::{Tally, UpdateStats},
    terms::{Terms, log_probs},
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
        let model = model.clone();
        let moments = Moments::default();
        Ok(Self { model, adapter: start.clone(), reference: start, objective, optimizer, moments })
    }

    /// The current weights. Later updates do not change the adapter that is returned.
    pub fn adapter(&self) -> Adapter {
        self.adapter.clone()
    }

    /// The frozen weights.
    pub fn reference(&self) -> Adapter {
        self.reference.clone()
    }

    /// Takes one GRPO step on all the examples together. After an error nothing has changed.
    pub fn update(
        &mut self,
        examples: &[Example],
        learning_rate: f64,
    ) -> Result<UpdateStats, TrainError> {
        let objective = self.objective;
        self.descend(&objective, examples, learning_rate)
    }

    /// The GRPO loss and its gradient, laid out as [`Adapter::values`] is, without taking a step.
    pub fn gradient(&self, examples: &[Example]) -> Result<(UpdateStats, Vec<f32>), TrainError> {
        self.gradient_with(&self.objective, examples)
    }

    /// The same for any `loss`.
    pub fn gradient_with(
        &self,
        loss: &dyn Loss,
        examples: &[Example],
    ) -> Result<(UpdateStats, Vec<f32>), TrainError> {
        let (stats, gradient) = self.gradient_of(loss, examples)?;
        Ok((stats, gradient.values.values()?.to_vec()))
    }

    /// The log-probability of each token of each example, at the example's temperature.
    pub fn log_probs(
        &self,
        by: ScoredBy,
        examples: &[Example],
    ) -> Result<Vec<Vec<f32>>, TrainError> {
        let adapter = match by {
            ScoredBy::Policy => &self.adapter,
            ScoredBy::Reference => &self.reference,
        };
        Ok(log_probs(examples, |all| self.model.score(Some(adapter), all, self.batch_tokens()))?)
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
        self.step(stats, gradient, learning_rate)
    }

    /// Makes the current weights the reference, and starts the optimiser afresh.
    pub fn restart(&mut self) {
        self.reference = self.adapter.clone();
        self.moments = Moments::default();
    }

    fn batch_tokens(&self) -> usize {
        self.optimizer.micro_batch_tokens.unwrap_or_else(|| self.model.batch_tokens(&self.adapter))
    }

    fn gradient_of(
        &self,
        loss: &dyn Loss,
        examples: &[Example],
    ) -> Result<(UpdateStats, Gradient), TrainError> {
        let terms = Terms::new(loss, examples)?;
        let count = |tally: &mut Tally, scored: Scored| {
            terms.count(tally, scored.place, scored.score, scored.reference_log_prob)
        };
        let tally = Mutex::new(Tally::default());
        let callback =
            |scored| count(&mut tally.lock().unwrap_or_else(PoisonError::into_inner), scored);
        let targets =
            Vec::from_iter(examples.iter().zip(&terms.weights).map(|(example, &weight)| Target {
                old_log_probs: &example.old_log_probs,
                advantage: example.advantage as f32,
                weight: weight as f32,
            }));
        let on_device = loss.formula().map(|formula| Derivative::Formula(formula, &targets));
        let has_moved = !self.reference.is(&self.adapter);
        let task = Differentiation {
            adapter: &self.adapter,
            reference: (loss.uses_reference() && has_moved).then_some(&self.reference),
            batch_tokens: self.batch_tokens(),
            derivative: on_device.unwrap_or(Derivative::Callback(&callback)),
        };
        let gradient = self.model.differentiate(&task, &terms.sequences)?;

        let mut tally = tally.into_inner().unwrap_or_else(PoisonError::into_inner);
        if loss.formula().is_some() {
            gradient.tokens.iter().for_each(|&scored| _ = count(&mut tally, scored));
        }
        Ok((tally.finish(loss.uses_reference(), gradient.norm), gradient))
    }

    fn step(
        &mut self,
        stats: UpdateStats,
        gradient: Gradient,
        rate: f64,
    ) -> Result<UpdateStats, TrainError> {
        let Some(step) = self.optimizer.step(&stats, rate)? else { return Ok(stats) };
        let stepped = self.moments.step(&self.model, &self.adapter, gradient, step)?;
        self.adapter = stepped.ok_or(TrainError::NotFinite("a new weight"))?;
        Ok(UpdateStats { stepped: true, ..stats })
    }
}
