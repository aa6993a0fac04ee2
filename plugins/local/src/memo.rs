//! Remembers greedy replies, which depend on nothing but the prompt, the limit and the weights.

use std::collections::HashMap;

use inoculate_core::Problem;
use inoculate_model::{Generated, Job, JobError};

/// Past this many tokens of prompts and replies, some megabytes, all is forgotten.
const TOKENS: usize = 1 << 20;

type Replies = Vec<Result<Generated, JobError>>;

/// The replies of one set of weights, whose jobs all have the same end tokens.
#[derive(Default)]
pub struct Memo {
    replies: HashMap<(Vec<u32>, usize), Generated>,
    tokens: usize,
}

impl Memo {
    /// Answers every job, in order, and leaves to `generate` only those that it has not seen.
    pub fn answer(
        &mut self,
        jobs: &[Job],
        generate: impl FnOnce(&[Job]) -> Result<Replies, Problem>,
    ) -> Result<Replies, Problem> {
        if self.tokens > TOKENS {
            *self = Self::default();
        }
        let known: Vec<_> = jobs.iter().map(|job| self.replies.get(&key(job)?).cloned()).collect();
        let unknown = jobs.iter().zip(&known).filter(|(_, reply)| reply.is_none());
        let unknown: Vec<Job> = unknown.map(|(job, _)| job.clone()).collect();

        let generated = generate(&unknown)?;
        for (job, reply) in unknown.iter().zip(&generated) {
            if let (Some(key), Ok(reply)) = (key(job), reply) {
                self.tokens += job.prompt.len() + reply.tokens.len();
                self.replies.insert(key, reply.clone());
            }
        }
        let mut generated = generated.into_iter();
        Ok(known
            .into_iter()
            .filter_map(|reply| reply.map(Ok).or_else(|| generated.next()))
            .collect())
    }
}

fn key(job: &Job) -> Option<(Vec<u32>, usize)> {
    (job.temperature == 0.0).then(|| (job.prompt.clone(), job.max_tokens))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The replies of a model that repeats its prompt, and how many of them it had to write.
    fn ask(memo: &mut Memo, jobs: &[(u32, usize, f32)]) -> (Vec<u32>, usize) {
        let job = |&(token, max_tokens, temperature)| Job {
            prompt: vec![token],
            max_tokens,
            temperature,
            seed: 0,
            stop: Vec::new(),
        };
        let mut written = 0;
        let replies = memo.answer(&jobs.iter().map(job).collect::<Vec<_>>(), |jobs| {
            written = jobs.len();
            let echo = |job: &Job| Generated { tokens: job.prompt.clone(), ..Generated::default() };
            Ok(jobs.iter().map(echo).map(Ok).collect())
        });
        (replies.unwrap().into_iter().map(|reply| reply.unwrap().tokens[0]).collect(), written)
    }

    #[test]
    fn only_a_greedy_job_with_the_same_limit_is_answered_from_memory() {
        let mut memo = Memo::default();
        assert_eq!(ask(&mut memo, &[(1, 8, 0.0), (2, 8, 0.5)]), (vec![1, 2], 2));
        assert_eq!(ask(&mut memo, &[(3, 8, 0.0), (1, 8, 0.0), (4, 8, 0.0)]), (vec![3, 1, 4], 2));
        assert_eq!(ask(&mut memo, &[(1, 9, 0.0), (1, 8, 0.5), (2, 8, 0.5)]), (vec![1, 1, 2], 3));
    }
}
