//! Training on the native engine.

use std::path::Path;

use inoculate_core::{Problem, Seed};
use inoculate_local::{Native, problem};
use inoculate_model::{Adapter, Sizes};

use super::TrainableEngine;
use crate::{
    memory,
    settings::Side,
    trainable::Weights,
    trainer::{Example, Loss, ScoredBy, Trainer, UpdateStats},
};

pub struct NativeWeights {
    trainer: Trainer,
    base: String,
}

impl TrainableEngine for Native {
    type Trainer = NativeWeights;

    fn memory(&self, side: &Side, reserved: f64) -> Result<f64, Problem> {
        let device = self.model.device();
        let needs = memory::footprint(&Sizes::of(self.model.config()), device, side);
        if let Some(free) = device.free_memory() {
            memory::fit(needs, side.all_weights, free as f64 - reserved)?;
        }
        Ok(needs.held + needs.update())
    }

    fn weight_scale(&self) -> Result<f64, Problem> {
        self.model.weight_scale().map_err(problem)
    }

    fn new_adapter(&self, side: &Side, seed: Seed) -> Result<Adapter, Problem> {
        if side.all_weights {
            Adapter::all_weights(&self.model).map_err(problem)
        } else {
            Adapter::new(&self.model, side.lora(), seed.0).map_err(problem)
        }
    }

    fn trainer(&self, start: Adapter, side: &Side, base: &str) -> Result<NativeWeights, Problem> {
        let trainer = Trainer::new(&self.model, start, side.objective, side.optimizer)?;
        Ok(NativeWeights { trainer, base: base.to_owned() })
    }

    fn current(weights: &NativeWeights) -> Adapter {
        weights.trainer.adapter()
    }

    fn reference(weights: &NativeWeights) -> Adapter {
        weights.trainer.reference()
    }
}

impl Weights for NativeWeights {
    fn update(
        &mut self,
        loss: &dyn Loss,
        examples: &[Example],
        learning_rate: f64,
    ) -> Result<UpdateStats, Problem> {
        Ok(self.trainer.descend(loss, examples, learning_rate)?)
    }

    fn log_probs(&self, by: ScoredBy, examples: &[Example]) -> Result<Vec<Vec<f32>>, Problem> {
        Ok(self.trainer.log_probs(by, examples)?)
    }

    fn restart(&mut self) {
        self.trainer.restart();
    }

    fn save(&self, folder: &Path) -> Result<(), Problem> {
        Ok(self.trainer.save(folder)?)
    }

    fn restore(&mut self, folder: &Path) -> Result<(), Problem> {
        Ok(self.trainer.restore(folder)?)
    }

    fn export(&self, folder: &Path) -> Result<(), Problem> {
        self.trainer.adapter().save(folder, &self.base).map_err(problem)
    }
}
