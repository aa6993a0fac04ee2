//! Training by PyTorch's workers. The loss stays here: they get only its derivative for each token.

use std::path::Path;

use inoculate_core::{Problem, Seed};
use inoculate_model::Place;
use inoculate_torch::{TorchModel, TorchWeights};

use super::TrainableEngine;
use crate::{
    settings::Side,
    trainable::{USUAL_WEIGHT_SCALE, Weights},
    trainer::{
        Example, Loss, Optimizer, ScoredBy, StateFile, Tally, Terms, UpdateStats, log_probs,
    },
};

pub struct TorchTrainer {
    weights: TorchWeights,
    /// It is `weights` itself until the first step, which spares a copy.
    reference: TorchWeights,
    optimizer: Optimizer,
    base: String,
}

impl TrainableEngine for TorchModel {
    type Trainer = TorchTrainer;

    /// The workers' memory is not this process's, and may be on other machines.
    fn memory(&self, _: &Side, _: f64) -> Result<f64, Problem> {
        Ok(0.0)
    }

    fn weight_scale(&self) -> Result<f64, Problem> {
        Ok(Self::weight_scale(self)?.unwrap_or(USUAL_WEIGHT_SCALE))
    }

    fn new_adapter(&self, side: &Side, seed: Seed) -> Result<TorchWeights, Problem> {
        if side.all_weights { self.all_weights() } else { self.new_lora(side.lora(), seed.0) }
    }

    fn trainer(
        &self,
        start: TorchWeights,
        side: &Side,
        base: &str,
    ) -> Result<TorchTrainer, Problem> {
        side.objective.check()?;
        side.optimizer.check()?;
        let optimizer = side.optimizer;
        Ok(TorchTrainer { weights: start.clone(), reference: start, optimizer, base: base.into() })
    }

    fn current(trainer: &TorchTrainer) -> TorchWeights {
        trainer.weights.clone()
    }

    fn reference(trainer: &TorchTrainer) -> TorchWeights {
        trainer.reference.clone()
    }
}

impl TorchTrainer {
    fn has_moved(&self) -> bool {
        !self.weights.is(&self.reference)
    }
}

impl Weights for TorchTrainer {
    fn update(
        &mut self,
        loss: &dyn Loss,
        examples: &[Example],
        learning_rate: f64,
    ) -> Result<UpdateStats, Problem> {
        let model = self.weights.model();
        let batch_tokens = self.optimizer.micro_batch_tokens;
        let terms = Terms::new(loss, examples)?;
        let score_reference = || model.score(Some(&self.reference), &terms.sequences, batch_tokens);
        let reference =
            (loss.uses_reference() && self.has_moved()).then(score_reference).transpose()?;
        let mut tally = Tally::default();
        let norm = model.differentiate(
            &self.weights,
            &terms.sequences,
            batch_tokens,
            |place, score| {
                let Place { sequence, token } = place;
                let by_reference = reference.as_ref().map_or(score, |all| all[sequence][token]);
                terms.count(&mut tally, place, score, by_reference.log_prob)
            },
        )?;
        let stats = tally.finish(loss.uses_reference(), norm);
        let Some(step) = self.optimizer.step(&stats, learning_rate)? else { return Ok(stats) };
        if !self.has_moved() {
            self.weights = self.weights.copy()?;
        }
        self.weights.step(step, norm)?;
        Ok(UpdateStats { stepped: true, ..stats })
    }

    fn log_probs(&self, by: ScoredBy, examples: &[Example]) -> Result<Vec<Vec<f32>>, Problem> {
        let weights = match by {
            ScoredBy::Policy => &self.weights,
            ScoredBy::Reference => &self.reference,
        };
        log_probs(examples, |sequences| {
            weights.model().score(Some(weights), sequences, self.optimizer.micro_batch_tokens)
        })
    }

    fn restart(&mut self) {
        // A copy has no moments. If the workers have failed, the next request says so.
        if let Ok(copy) = self.weights.copy() {
            self.weights = copy.clone();
            self.reference = copy;
        }
    }

    fn save(&self, folder: &Path) -> Result<(), Problem> {
        let note = StateFile::note(self.weights.steps(), "one that PyTorch trained");
        self.weights.save(&self.reference, &StateFile::path(folder), (StateFile::NOTE, &note))
    }

    fn restore(&mut self, folder: &Path) -> Result<(), Problem> {
        let steps = StateFile::open(folder)?.steps();
        [self.weights, self.reference] = self.weights.restore(&StateFile::path(folder), steps)?;
        Ok(())
    }

    fn export(&self, folder: &Path) -> Result<(), Problem> {
        self.weights.export(folder, &self.base)
    }
}
