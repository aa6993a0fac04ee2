//! The clients of a sampler that serves.

use super::job::{Generated, Job, JobError};

/// Where a sampler that serves gets its jobs, each with a number, and leaves their replies.
pub trait Queue {
    /// The jobs that have come. It may block if the sampler `is_idle`. `None` ends the serving.
    fn take(&mut self, is_idle: bool) -> Option<Vec<(usize, Job)>>;

    /// Takes a job's `tokens` so far, and says whether more are wanted.
    fn progress(&mut self, number: usize, job: &Job, tokens: &[u32]) -> bool;

    /// Takes the reply to a job, unless no more of it was wanted.
    fn finish(&mut self, number: usize, job: Job, generated: Result<Generated, JobError>);
}
