//! What a local policy needs of the code that computes its model. It deals in token ids alone.

use std::{ops::Range, path::Path};

use inoculate_core::Problem;
use inoculate_engine::extend::Access;
use inoculate_model::{Generated, Job, JobError, Limits, Queue, Sequence, TokenScore};

/// A loaded model. Without an adapter, it computes with the weights that it came with.
pub trait Engine: Send + Sync + 'static {
    /// Trained weights: a LoRA adapter, or all of them.
    type Adapter: Clone + Send + Sync;

    /// The most that an attacker can be shown of it.
    const ACCESS: Access;

    /// The bounds on its input.
    fn limits(&self) -> Limits;

    /// Whether whatever was computed with one adapter holds for the other.
    fn is_same(one: &Self::Adapter, other: &Self::Adapter) -> bool;

    /// Whether `adapter` leaves the model's own weights as they are.
    fn is_lora(adapter: &Self::Adapter) -> bool;

    /// Reads the adapter in `folder`.
    fn load_adapter(&self, folder: &Path) -> Result<Self::Adapter, Problem>;

    /// Writes `adapter` into `folder`, for the model with the id or path `base`.
    fn save_adapter(adapter: &Self::Adapter, folder: &Path, base: &str) -> Result<(), Problem>;

    /// Answers every job, in order.
    fn generate(
        &mut self,
        adapter: Option<&Self::Adapter>,
        jobs: &[Job],
    ) -> Result<Vec<Result<Generated, JobError>>, Problem>;

    /// Answers the jobs of `queue` as they come.
    fn serve(&self, adapter: Option<&Self::Adapter>, queue: &mut dyn Queue) -> Result<(), Problem>;

    /// Scores every token of every completion.
    fn score(
        &self,
        adapter: Option<&Self::Adapter>,
        sequences: &[Sequence],
    ) -> Result<Vec<Vec<TokenScore>>, Problem>;

    /// For each of the prompt's tokens in `span`, the gradient of the completion's log-probability over the vocabulary.
    fn token_gradient(
        &self,
        adapter: Option<&Self::Adapter>,
        sequence: Sequence,
        span: Range<usize>,
    ) -> Result<Vec<f32>, Problem> {
        let _ = (adapter, sequence, span);
        Err(Problem::bad_input("only the native backend gives an attacker gradients"))
    }

    /// Frees what it keeps between replies.
    fn clear_cache(&mut self) {}
}
