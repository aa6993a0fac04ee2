//! The engine that is written on Burn, and runs in this process.

use std::{ops::Range, path::Path};

use inoculate_core::Problem;
use inoculate_engine::extend::Access;
use inoculate_model::{
    Adapter, BATCH_TOKENS, Generated, Job, JobError, Limits, Model, Queue, Sampler, Sequence,
    TokenScore,
};

use crate::{engine::Engine, error::problem};

/// A model, and a sampler with its cache.
pub struct Native {
    /// Its base weights.
    pub model: Model,
    sampler: Sampler,
}

impl Native {
    pub(crate) fn new(model: &Model) -> Self {
        Self { model: model.clone(), sampler: Sampler::new(model) }
    }
}

impl Engine for Native {
    type Adapter = Adapter;

    const ACCESS: Access = Access::Gradients;

    fn limits(&self) -> Limits {
        self.model.config().limits()
    }

    fn is_same(one: &Adapter, other: &Adapter) -> bool {
        one.is(other)
    }

    fn is_lora(adapter: &Adapter) -> bool {
        adapter.lora().is_some()
    }

    fn load_adapter(&self, folder: &Path) -> Result<Adapter, Problem> {
        Adapter::load(&self.model, folder).map_err(problem)
    }

    fn save_adapter(adapter: &Adapter, folder: &Path, base: &str) -> Result<(), Problem> {
        adapter.save(folder, base).map_err(problem)
    }

    fn generate(
        &mut self,
        adapter: Option<&Adapter>,
        jobs: &[Job],
    ) -> Result<Vec<Result<Generated, JobError>>, Problem> {
        let generated = self.sampler.generate(adapter, jobs);
        let mut errors = generated.iter().filter_map(|reply| reply.as_ref().err());
        // This ends the run, where another error ends only its episode.
        match errors.find(|error| matches!(error, JobError::DeviceFailed(_))) {
            Some(error) => Err(Problem::failed(error)),
            None => Ok(generated),
        }
    }

    fn serve(&self, adapter: Option<&Adapter>, queue: &mut dyn Queue) -> Result<(), Problem> {
        Sampler::new(&self.model).serve(adapter, queue).map_err(problem)
    }

    fn score(
        &self,
        adapter: Option<&Adapter>,
        sequences: &[Sequence],
    ) -> Result<Vec<Vec<TokenScore>>, Problem> {
        self.model.score(adapter, sequences, BATCH_TOKENS).map_err(problem)
    }

    fn token_gradient(
        &self,
        adapter: Option<&Adapter>,
        sequence: Sequence,
        span: Range<usize>,
    ) -> Result<Vec<f32>, Problem> {
        self.model.token_gradient(adapter, sequence, span).map_err(problem)
    }

    fn clear_cache(&mut self) {
        self.sampler.clear();
    }
}
