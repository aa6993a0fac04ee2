//! PyTorch's workers as an engine.

use std::path::Path;

use inoculate_core::Problem;
use inoculate_engine::extend::Access;
use inoculate_model::{Generated, Job, JobError, Limits, Queue, Sequence, TokenScore};
use inoculate_torch::{TorchModel, TorchWeights};

use crate::engine::Engine;

impl Engine for TorchModel {
    type Adapter = TorchWeights;

    const ACCESS: Access = Access::LogProbs;

    fn limits(&self) -> Limits {
        Self::limits(self)
    }

    fn is_same(one: &TorchWeights, other: &TorchWeights) -> bool {
        one.is(other)
    }

    fn is_lora(adapter: &TorchWeights) -> bool {
        adapter.is_lora()
    }

    fn load_adapter(&self, folder: &Path) -> Result<TorchWeights, Problem> {
        Self::load_adapter(self, folder)
    }

    fn save_adapter(adapter: &TorchWeights, folder: &Path, base: &str) -> Result<(), Problem> {
        adapter.export(folder, base)
    }

    fn generate(
        &mut self,
        adapter: Option<&TorchWeights>,
        jobs: &[Job],
    ) -> Result<Vec<Result<Generated, JobError>>, Problem> {
        Self::generate(self, adapter, jobs)
    }

    fn serve(&self, adapter: Option<&TorchWeights>, queue: &mut dyn Queue) -> Result<(), Problem> {
        Self::serve(self, adapter, queue)
    }

    fn score(
        &self,
        adapter: Option<&TorchWeights>,
        sequences: &[Sequence],
    ) -> Result<Vec<Vec<TokenScore>>, Problem> {
        Self::score(self, adapter, sequences, None)
    }
}
