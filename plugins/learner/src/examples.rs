//! The second part of a step: turning rewarded replies into examples.

use inoculate_core::Problem;
use inoculate_engine::sim::{Exchange, Played};

use crate::{trainable::TrainablePolicy, trainer::Example};

/// One reply that a side sampled in this step.
#[non_exhaustive]
pub struct Sample<'a> {
    /// The case that it is from, with the clean twin if that was played.
    pub played: &'a Played,
    /// The prompt and the reply as text.
    pub exchange: &'a Exchange,
    /// The position of its group in the step.
    pub group: usize,
    /// What its author earned in that episode.
    pub reward: f64,
    /// The tokens that were read and sampled, with the reward's advantage.
    pub example: Example,
}

/// Decides what one model learns from in a step.
pub trait ExampleMaker: Send + Sync + 'static {
    /// The examples for `policy`, which wrote the `samples` and can encode any other reply.
    fn examples(
        &self,
        samples: Vec<Sample>,
        policy: &dyn TrainablePolicy,
    ) -> Result<Vec<Example>, Problem>;
}

/// Every reply as it was sampled, with its advantage.
pub struct AllSamples;

impl ExampleMaker for AllSamples {
    fn examples(
        &self,
        samples: Vec<Sample>,
        _: &dyn TrainablePolicy,
    ) -> Result<Vec<Example>, Problem> {
        Ok(samples.into_iter().map(|sample| sample.example).collect())
    }
}
