//! Makes `Local` models trainable.

mod native;
mod torch;

use std::{any::Any, path::Path};

use inoculate_core::{
    Problem, Seed,
    chat::{Content, Prompt},
};
use inoculate_local::{Engine, LocalPolicy};

use crate::{
    settings::Side,
    trainable::{TrainablePolicy, Weights},
    trainer::Example,
};

/// An engine whose adapters can be trained.
pub trait TrainableEngine: Engine {
    type Trainer: Weights;

    /// See [`TrainablePolicy::memory`].
    fn memory(&self, side: &Side, reserved: f64) -> Result<f64, Problem>;

    /// See [`TrainablePolicy::weight_scale`].
    fn weight_scale(&self) -> Result<f64, Problem>;

    /// Weights of the kind that `side` trains, which change nothing yet.
    fn new_adapter(&self, side: &Side, seed: Seed) -> Result<Self::Adapter, Problem>;

    /// `base` is the id or folder of the model, which an exported adapter names.
    fn trainer(
        &self,
        start: Self::Adapter,
        side: &Side,
        base: &str,
    ) -> Result<Self::Trainer, Problem>;

    fn current(trainer: &Self::Trainer) -> Self::Adapter;

    fn reference(trainer: &Self::Trainer) -> Self::Adapter;
}

fn trainer_of<E: TrainableEngine>(weights: &dyn Weights) -> Result<&E::Trainer, Problem> {
    let trainer = (weights as &dyn Any).downcast_ref();
    trainer.ok_or_else(|| Problem::failed("these weights are not this model's"))
}

impl<E: TrainableEngine> TrainablePolicy for LocalPolicy<E> {
    fn memory(&self, side: &Side, reserved: f64) -> Result<f64, Problem> {
        self.engine().memory(side, reserved)
    }

    fn samples_elsewhere(&self) -> bool {
        self.has_server()
    }

    fn weight_scale(&self) -> Result<f64, Problem> {
        self.engine().weight_scale()
    }

    fn start_training(&self, side: &Side, seed: Seed) -> Result<Box<dyn Weights>, Problem> {
        if side.all_weights && self.has_server() {
            return Err(Problem::bad_input(
                "`vllm` can load only a LoRA adapter, and not `all_weights`",
            ));
        }
        let start = match &self.adapter {
            Some(given) if E::is_lora(given) && side.all_weights => {
                return Err(Problem::bad_input(
                    "`all_weights` cannot start from a LoRA adapter; \
                    merge it with `inoculate export --merged`, and train that model",
                ));
            }
            Some(given) => given.clone(),
            None => self.engine().new_adapter(side, seed)?,
        };
        Ok(Box::new(self.engine().trainer(start, side, self.source())?))
    }

    fn use_weights(&mut self, weights: &dyn Weights) -> Result<(), Problem> {
        self.adapter = Some(E::current(trainer_of::<E>(weights)?));
        Ok(())
    }

    fn use_reference(&mut self, weights: &dyn Weights) -> Result<(), Problem> {
        self.adapter = Some(E::reference(trainer_of::<E>(weights)?));
        Ok(())
    }

    fn use_exported(&mut self, folder: &Path) -> Result<(), Problem> {
        self.adapter = Some(self.engine().load_adapter(folder)?);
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
