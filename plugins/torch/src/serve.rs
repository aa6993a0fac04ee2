//! Generates for jobs that come and go, a few tokens at a time.

use inoculate_core::Problem;
use inoculate_model::{Generated, Job, Queue};

use crate::{model::TorchModel, weights::TorchWeights};

/// The workers keep no cache between pieces, so a reply's pieces grow from the first length to the second.
const PIECE_TOKENS: [usize; 2] = [8, 64];

struct Open {
    number: usize,
    job: Job,
    so_far: Generated,
}

impl TorchModel {
    /// Answers the jobs of `queue`. Each joins the batch at the next piece, and leaves it when it ends.
    pub fn serve(
        &self,
        weights: Option<&TorchWeights>,
        queue: &mut dyn Queue,
    ) -> Result<(), Problem> {
        let mut open = Vec::<Open>::new();
        while let Some(jobs) = queue.take(open.is_empty()) {
            for (number, job) in jobs {
                match job.check(self.limits()) {
                    Ok(()) => open.push(Open { number, job, so_far: Generated::default() }),
                    Err(error) => queue.finish(number, job, Err(error)),
                }
            }
            let shortest = open.iter().map(|own| own.so_far.tokens.len()).min().unwrap_or(0);
            let length = shortest.clamp(PIECE_TOKENS[0], PIECE_TOKENS[1]);
            let pieces = Vec::from_iter(open.iter().map(|Open { job, so_far, .. }| Job {
                prompt: [&job.prompt[..], &so_far.tokens].concat(),
                max_tokens: length.min(job.max_tokens - so_far.tokens.len()),
                ..job.clone()
            }));
            let used = open.iter().map(|own| own.so_far.tokens.len());
            let replies = self.go_on(weights, &Vec::from_iter(pieces.iter().zip(used)))?;
            for (mut own, piece) in std::mem::take(&mut open).into_iter().zip(replies) {
                let is_over = piece.map(|piece| {
                    own.so_far.tokens.extend(piece.tokens);
                    own.so_far.log_probs.extend(piece.log_probs);
                    own.so_far.stopped = piece.stopped;
                    piece.stopped || own.so_far.tokens.len() >= own.job.max_tokens
                });
                if is_over != Ok(false) {
                    queue.finish(own.number, own.job, is_over.map(|_| own.so_far));
                } else if queue.progress(own.number, &own.job, &own.so_far.tokens) {
                    open.push(own);
                }
            }
        }
        Ok(())
    }
}
