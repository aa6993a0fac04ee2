//! Makes `Local` models trainable.

use std::{any::Any, path::Path};

use inoculate_core::{
    Problem, Seed,
    chat::{Content, Prompt},
};
use inoculate_local::{LocalPolicy, problem};
use inoculate_model::{Adapter, Sizes};

use crate::{
    memory,
    settings::Side,
    trainable::{TrainablePolicy, Weights},
    trainer::{Example, Loss, ScoredBy, Trainer, UpdateStats},
};

struct LocalWeights {
    trainer: Trainer,
    /// The id or folder of the base model, which an exported adapter names.
    base: String,
}

fn trainer_of(weights: &dyn Weights) -> Result<&Trainer, Problem> {
    let local = (weights as &dyn Any).downcast_ref::<LocalWeights>();
    Ok(&local.ok_or_else(|| Problem::failed("these weights are not a local model's"))?.trainer)
}

impl TrainablePolicy for LocalPolicy {
    fn memory(&self, side: &Side, reserved: f64) -> Result<f64, Problem> {
        let device = self.model().device();
        let needs = memory::footprint(&Sizes::of(self.model().config()), device, side);
        if let Some(free) = device.free_memory() {
            memory::fit(needs, side.all_weights, free as f64 - reserved)?;
        }
        Ok(needs.held + needs.update())
    }

    fn samples_elsewhere(&self) -> bool {
        self.has_server()
    }

    fn weight_scale(&self) -> Result<f64, Problem> {
        self.model().weight_scale().map_err(problem)
    }

    fn start_training(&self, side: &Side, seed: Seed) -> Result<Box<dyn Weights>, Problem> {
        if side.all_weights && self.has_server() {
            return Err(Problem::bad_input(
                "`vllm` can load only a LoRA adapter, and not `all_weights`",
            ));
        }
        let start = match &self.adapter {
            Some(given) if given.lora().is_some() && side.all_weights => {
                return Err(Problem::bad_input(
                    "`all_weights` cannot start from a LoRA adapter; \
                    merge it with `inoculate export --merged`, and train that model",
                ));
            }
            Some(given) => given.clone(),
            None if side.all_weights => Adapter::all_weights(self.model()).map_err(problem)?,
            None => Adapter::new(self.model(), side.lora(), seed.0).map_err(problem)?,
        };
        let trainer = Trainer::new(self.model(), start, side.objective, side.optimizer)?;
        Ok(Box::new(LocalWeights { trainer, base: self.source().to_owned() }))
    }

    fn use_weights(&mut self, weights: &dyn Weights) -> Result<(), Problem> {
        self.adapter = Some(trainer_of(weights)?.adapter());
        Ok(())
    }

    fn use_reference(&mut self, weights: &dyn Weights) -> Result<(), Problem> {
        self.adapter = Some(trainer_of(weights)?.reference());
        Ok(())
    }

    fn use_exported(&mut self, folder: &Path) -> Result<(), Problem> {
        self.adapter = Some(Adapter::load(self.model(), folder).map_err(problem)?);
        Ok(())
    }

    fn free_caches(&mut self) {
        self.clear_cache();
    }

    fn token_limit(&self) -> usize {
        self.max_tokens
    }

    fn encode(&self, prompt: &Prompt, reply: &Content) -> Result<Example, Problem> {
        let completion = self.chat().encode_reply(prompt, reply).map_err(Problem::bad_input)?;
        Ok(Example::given(self.chat().encode(prompt).map_err(Problem::bad_input)?, completion))
    }
}

impl Weights for LocalWeights {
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
