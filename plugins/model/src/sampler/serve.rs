//! Generates for jobs that come and go while others are under way.

use std::borrow::Cow;
use std::collections::VecDeque;

use super::reply::Reply;
use super::{Generated, Queue, Sampler};
use crate::{Adapter, ModelError};

/// A long prompt is read in pieces of so many tokens, so that other replies go on meanwhile.
const CPU_CHUNK: usize = 128;
const GPU_CHUNK: usize = 2048;

impl Sampler {
    /// Answers the jobs of `queue`. Each joins the batch at the next token, and leaves it when it ends.
    pub fn serve(
        &mut self,
        adapter: Option<&Adapter>,
        queue: &mut dyn Queue,
    ) -> Result<(), ModelError> {
        adapter.iter().try_for_each(|adapter| adapter.check_fits(&self.model))?;
        let chunk = if self.model.device().is_gpu() { GPU_CHUNK } else { CPU_CHUNK };
        let (mut warm, capacity) = self.warm_up(adapter, self.model.config().context_length / 8)?;
        let mut waiting = VecDeque::new();
        let mut live = Vec::<Reply>::new();
        while let Some(jobs) = queue.take(waiting.is_empty() && live.is_empty()) {
            for (number, job) in jobs {
                match job.check(self.model.config().limits()) {
                    Ok(()) if job.max_tokens > 0 => {
                        waiting.push_back(Reply::new(number, Cow::Owned(job)));
                    }
                    checked => queue.finish(number, job, checked.map(|()| Generated::default())),
                }
            }
            waiting.retain(|reply| queue.progress(reply.index, &reply.job, &[]));
            let step = warm.schedule(&mut live, &mut waiting, capacity, chunk);
            warm.make_room(capacity)?;
            warm.run(&step, &mut live)?;
            let is_over = |reply: &mut Reply| {
                reply.is_finished() || !queue.progress(reply.index, &reply.job, reply.tokens())
            };
            for reply in Vec::from_iter(live.extract_if(.., is_over)) {
                warm.cache.release(reply.tip);
                if reply.is_finished() {
                    queue.finish(reply.index, reply.job.as_ref().clone(), reply.finish());
                }
            }
        }
        Ok(())
    }
}
