//! AdamW with PyTorch's defaults, after clipping the gradient's global norm. It runs on the device.

use crate::kernels::adamw::{BETA_1, BETA_2, Factors};
use crate::{Adapter, Gradient, Model, ModelError};

/// No step moves a weight by more than the learning rate times this, given the two betas.
const LONGEST_DIRECTION: f64 = 8.0;

/// What AdamW remembers.
#[derive(Clone, Default)]
pub struct Moments {
    steps: u64,
    /// The running means of the gradient and of its square, from the first step on.
    means: Option<[Adapter; 2]>,
    /// No weight is larger than this. Knowing it saves reading the new weights back to check them.
    bound: Option<f64>,
}

/// The settings of one step.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// The learning rate.
    pub rate: f64,
    /// The decoupled weight decay.
    pub weight_decay: f64,
    /// A gradient with a larger global norm is scaled down to this.
    pub max_grad_norm: f64,
}

impl Step {
    /// What a gradient of this `norm` is multiplied by.
    pub fn clip_factor(&self, norm: f64) -> f64 {
        (self.max_grad_norm / (norm + 1e-6)).min(1.0)
    }
}

impl Moments {
    /// The state after `steps`, with the running `means` of the gradient and of its square.
    pub fn new(steps: u64, means: [Adapter; 2]) -> Self {
        Self { steps, means: Some(means), bound: None }
    }

    /// How many steps have been taken.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// The running means of the gradient and of its square. Before the first step there are none.
    pub fn means(&self) -> Result<Option<[&[f32]; 2]>, ModelError> {
        match &self.means {
            Some([mean, square]) => Ok(Some([mean.values()?, square.values()?])),
            None if self.steps == 0 => Ok(None),
            None => Err(ModelError::DeviceFailed("a step was broken off".into())),
        }
    }

    /// The weights after a step from `weights`, which must be those that the last step gave. If one
    /// of them could overflow, nothing is returned or changed.
    pub fn step(
        &mut self,
        model: &Model,
        weights: &Adapter,
        gradient: Gradient,
        step @ Step { rate, weight_decay, .. }: Step,
    ) -> Result<Option<Adapter>, ModelError> {
        let largest = match self.bound {
            Some(bound) => bound,
            None => weights.values()?.iter().fold(0.0, |most, value| value.abs().max(most)).into(),
        };
        let unbias = |beta: f64| (1.0 - beta.powf(self.steps as f64 + 1.0)).recip();
        let kept = 1.0 - rate * weight_decay;
        let bound = kept.abs() * largest + rate * LONGEST_DIRECTION;
        let factors = Factors {
            clip: step.clip_factor(gradient.norm) as f32,
            kept: kept as f32,
            rate: (rate * unbias(BETA_1)) as f32,
            unbias_square: unbias(BETA_2) as f32,
        };
        if ![bound as f32, factors.kept, factors.rate].iter().all(|value| value.is_finite()) {
            return Ok(None);
        }
        let (new, means) =
            model.network().step(weights, self.means.take(), gradient.values, factors)?;
        *self = Self { steps: self.steps + 1, means: Some(means), bound: Some(bound) };
        model.network().release_memory()?;
        Ok(Some(new))
    }
}
