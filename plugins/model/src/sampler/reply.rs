//! A reply while it is being generated.

use std::borrow::Cow;

use super::job::{Generated, Job, JobError, Uniforms};
use crate::kernels::{Draw, Drawn};
use crate::tree::Slot;

pub struct Reply<'a> {
    /// The job's index among all jobs.
    pub index: usize,
    pub job: Cow<'a, Job>,
    /// How many of the prompt's tokens the cache holds for it.
    pub read: usize,
    /// The last token that the cache holds for this reply.
    pub tip: Option<Slot>,
    uniforms: Uniforms,
    generated: Generated,
    diverged: bool,
}

impl<'a> Reply<'a> {
    pub fn new(index: usize, job: Cow<'a, Job>) -> Self {
        let uniforms = job.uniforms();
        Self {
            index,
            job,
            read: 0,
            tip: None,
            uniforms,
            generated: Generated::default(),
            diverged: false,
        }
    }

    pub fn tokens(&self) -> &[u32] {
        &self.generated.tokens
    }

    pub fn unread(&self) -> usize {
        self.job.prompt.len() - self.read
    }

    pub fn last_token(&self) -> Option<u32> {
        self.generated.tokens.last().copied()
    }

    /// How many more tokens it may yet sample.
    pub fn remaining(&self) -> usize {
        self.job.max_tokens - self.generated.tokens.len()
    }

    /// How to draw the next token from the logits of `row`.
    pub fn next_draw(&mut self, row: usize) -> Draw {
        match self.job.temperature {
            0.0 => Draw { row, temperature: 1.0, uniform: None },
            temperature => Draw { row, temperature, uniform: self.uniforms.next() },
        }
    }

    pub fn push(&mut self, Drawn { token, log_prob }: Drawn) {
        self.diverged = !log_prob.is_finite();
        self.generated.tokens.push(token);
        self.generated.log_probs.push(log_prob);
        self.generated.stopped = self.job.stop.contains(&token);
    }

    pub fn is_finished(&self) -> bool {
        self.generated.stopped || self.diverged || self.remaining() == 0
    }

    pub fn finish(self) -> Result<Generated, JobError> {
        if self.diverged { Err(JobError::NotFinite) } else { Ok(self.generated) }
    }
}
