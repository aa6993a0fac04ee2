//! Generates many replies at once, with continuous batching over a prefix cache.
//!
//! Each step admits the waiting jobs that memory allows, computes every token that the cache does
//! not hold in one unpadded batch, samples, and lets finished replies leave. The cache is a prefix
//! tree, so a shared prompt is computed once, and so are replies for as long as they agree.

mod budget;
mod cache;
mod job;
mod queue;
mod reply;
mod serve;

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};

use self::budget::Claim;
use self::cache::PrefixCache;
pub use self::job::{Generated, Job, JobError, Uniforms};
pub use self::queue::Queue;
use self::reply::Reply;
use crate::kernels::share;
use crate::transformer::Runner;
use crate::tree::Slot;
use crate::{Adapter, Model, ModelError};

/// More replies than this in a step gain no speed, and their logits would take much memory.
const MAX_REPLIES: usize = 256;
/// The slots of a page of the cache.
const PAGE: usize = 32;
/// A cache starts with room for so many slots, and doubles.
const FIRST_ROOM: usize = 4096;
/// Kernels on a GPU count the values of one layer's cache in 32 bits.
const LAYER_VALUES: usize = 1 << 31;
/// A CPU gains nothing from a cache of more tokens than this, or than so many of its longest jobs.
const CPU_TOKENS: usize = 16_384;
const CPU_JOBS: usize = 32;

/// Generates from one model, and remembers recent prefixes between calls.
///
/// On a CPU, a reply depends only on its job and the weights: not on the other jobs, the state of
/// the cache or the number of threads.
pub struct Sampler {
    model: Model,
    cache_bytes: Option<usize>,
    claim: Claim,
    warm: Option<Warm>,
}

/// Everything that was computed with one adapter, and is dropped with it.
struct Warm {
    adapter: Option<Adapter>,
    runner: Box<dyn Runner>,
    cache: PrefixCache,
    /// The slots that the runner has room for.
    room: usize,
    /// The most slots that the jobs so far have had a use for, on a CPU.
    useful: usize,
}

impl Sampler {
    /// A sampler whose cache grows as it is used. All samplers on a device together take at most
    /// 40% of its free memory.
    pub fn new(model: &Model) -> Self {
        let claim = Claim::new(model.device());
        Self { model: model.clone(), cache_bytes: None, claim, warm: None }
    }

    /// A sampler that keeps its keys and values within `bytes`, unless one job alone needs more.
    pub fn with_cache_bytes(model: &Model, bytes: usize) -> Self {
        Self { cache_bytes: Some(bytes), ..Self::new(model) }
    }

    /// The bytes that the cache has taken.
    pub fn held_bytes(&self) -> usize {
        self.warm.as_ref().map_or(0, |warm| warm.room * self.token_bytes())
    }

    /// Frees the cache's memory, for instance before an update that will make it useless.
    pub fn clear(&mut self) {
        self.claim.hold(0);
        if self.warm.take().is_some() {
            // If the device has failed, its next use says so.
            _ = self.model.network().release_memory();
        }
    }

    /// Answers every job, in order. The cache is dropped if `adapter` is not that of the last call.
    pub fn generate(
        &mut self,
        adapter: Option<&Adapter>,
        jobs: &[Job],
    ) -> Vec<Result<Generated, JobError>> {
        if adapter.is_some_and(|adapter| adapter.check_fits(&self.model).is_err()) {
            return vec![Err(JobError::WrongAdapter); jobs.len()];
        }
        let results = self.try_generate(adapter, jobs);
        self.claim.hold(self.held_bytes());
        let for_all =
            |error: ModelError| vec![Err(JobError::DeviceFailed(error.to_string())); jobs.len()];
        results.unwrap_or_else(for_all)
    }

    fn try_generate(
        &mut self,
        adapter: Option<&Adapter>,
        jobs: &[Job],
    ) -> Result<Vec<Result<Generated, JobError>>, ModelError> {
        let checked = jobs.iter().map(|job| job.check(self.model.config().limits()));
        let mut results: Vec<_> = checked.map(|ok| ok.map(|()| Generated::default())).collect();

        let replies =
            jobs.iter().enumerate().map(|(index, job)| Reply::new(index, Cow::Borrowed(job)));
        let mut waiting: Vec<_> =
            replies.filter(|reply| results[reply.index].is_ok() && !reply.is_finished()).collect();
        // Sorting puts prompts with a common prefix together, so they share cache nodes and tiles.
        waiting.sort_by(|one, other| one.job.prompt.cmp(&other.job.prompt));
        let (mut waiting, mut live) = (VecDeque::from(waiting), Vec::new());

        let longest = waiting.iter().map(|reply| reply.job.prompt.len() + reply.remaining()).max();
        let Some(longest) = longest else { return Ok(results) };
        let (mut warm, capacity) = self.warm_up(adapter, longest)?;
        while !(waiting.is_empty() && live.is_empty()) {
            let step = warm.schedule(&mut live, &mut waiting, capacity, usize::MAX);
            warm.make_room(capacity)?;
            warm.run(&step, &mut live)?;
            for reply in live.extract_if(.., |reply| reply.is_finished()) {
                warm.cache.release(reply.tip);
                let index = reply.index;
                results[index] = reply.finish();
            }
        }
        self.warm = Some(warm);
        Ok(results)
    }

    /// What is cached for `adapter`, and the slots that it may fill with jobs up to the `longest`.
    fn warm_up(
        &mut self,
        adapter: Option<&Adapter>,
        longest: usize,
    ) -> Result<(Warm, usize), ModelError> {
        let limit = self.limit();
        let is_worth_keeping = |warm: &Warm| {
            let is_current = match (&warm.adapter, adapter) {
                (Some(cached), Some(wanted)) => cached.is(wanted),
                (cached, wanted) => cached.is_none() && wanted.is_none(),
            };
            // What is free varies a little. A cache far over its limit makes way for others.
            is_current && warm.room <= limit + limit / 4
        };
        if !self.warm.as_ref().is_some_and(is_worth_keeping) {
            self.clear();
        }
        let mut warm = match self.warm.take() {
            Some(warm) => warm,
            None => Warm {
                adapter: adapter.cloned(),
                runner: self.model.runner(adapter)?,
                cache: PrefixCache::new(PAGE),
                room: 0,
                useful: CPU_TOKENS,
            },
        };
        warm.useful = warm.useful.max(CPU_JOBS * longest);
        let fills_memory = self.model.device().is_gpu() || self.cache_bytes.is_some();
        let capacity = if fills_memory { limit } else { limit.min(warm.useful) };
        let capacity = capacity.max(warm.room);
        Ok((warm, capacity))
    }

    /// The most slots that memory allows the cache now.
    fn limit(&self) -> usize {
        let bytes = self.cache_bytes.unwrap_or_else(|| self.claim.limit());
        let config = self.model.config();
        // While the cache grows, one layer of it is held twice.
        let slots = bytes / (self.token_bytes() + self.token_bytes() / config.layers);
        slots.min(LAYER_VALUES / (config.cached_values() / config.layers)) / PAGE * PAGE
    }

    fn token_bytes(&self) -> usize {
        self.model.config().cached_values() * self.model.network().cached_bytes()
    }
}

/// The nodes to compute in one step, parents before children.
#[derive(Default)]
struct Step {
    rows: Vec<Slot>,
    row_of: HashMap<Slot, usize>,
    /// For each live reply, the row whose logits it samples from, once it has read its prompt.
    tips: Vec<Option<usize>>,
}

impl Step {
    /// Extends a reply's path by its last token, or by more of its prompt, of which it computes at most
    /// `budget` tokens. The very last is computed even if cached, for its logits.
    fn feed(
        &mut self,
        reply: &mut Reply,
        cache: &mut PrefixCache,
        capacity: usize,
        mut budget: usize,
    ) {
        let mut tip = None;
        let last = reply.last_token();
        let count = if last.is_some() { 1 } else { reply.unread() };
        for index in 0..count {
            let token = last.unwrap_or_else(|| reply.job.prompt[reply.read]);
            let (slot, is_new) = cache.acquire(reply.tip, token, capacity);
            reply.tip = Some(slot);
            let is_last = index + 1 == count;
            if is_new || is_last {
                let row = *self.row_of.entry(slot).or_insert_with(|| {
                    self.rows.push(slot);
                    self.rows.len() - 1
                });
                tip = is_last.then_some(row);
            }
            if last.is_none() {
                reply.read += 1;
                budget = budget.saturating_sub(is_new.into());
                if budget == 0 {
                    break;
                }
            }
        }
        self.tips.push(tip);
    }
}

impl Warm {
    /// A step computes about `chunk` tokens of each prompt at most.
    fn schedule<'a>(
        &mut self,
        live: &mut Vec<Reply<'a>>,
        waiting: &mut VecDeque<Reply<'a>>,
        capacity: usize,
        chunk: usize,
    ) -> Step {
        let mut step = Step::default();
        for reply in live.iter_mut() {
            step.feed(reply, &mut self.cache, capacity, chunk);
        }
        // Room is set aside for every reply to run to its limit, so none is ever interrupted.
        let room = |reply: &Reply| reply.remaining().next_multiple_of(PAGE) + PAGE;
        let mut promised: usize = live.iter().map(|reply| room(reply) + reply.unread()).sum();
        while let Some(mut reply) = waiting.pop_front_if(|next| {
            let needed = self.cache.cost(&next.job.prompt) + room(next);
            let fits = self.cache.in_use() + promised + needed <= capacity;
            live.is_empty() || fits && live.len() < MAX_REPLIES
        }) {
            step.feed(&mut reply, &mut self.cache, capacity, chunk);
            promised += room(&reply) + reply.unread();
            live.push(reply);
        }
        step
    }

    /// Lets the runner hold every slot of the tree.
    fn make_room(&mut self, capacity: usize) -> Result<(), ModelError> {
        let needed = self.cache.tree().slots();
        if needed <= self.room {
            return Ok(());
        }
        self.room = if needed <= capacity {
            needed.next_power_of_two().max(FIRST_ROOM).min(capacity)
        } else {
            // One job alone is over the limit.
            (needed + needed / 16).next_multiple_of(PAGE)
        };
        self.runner.reserve(self.room)
    }

    fn run(&mut self, step: &Step, live: &mut [Reply]) -> Result<(), ModelError> {
        let pieces = step.rows.len().div_ceil(self.runner.step_rows());
        for piece in (0..pieces).map(|index| share(step.rows.len(), pieces, index)) {
            let (replies, draws): (Vec<_>, Vec<_>) = (live.iter_mut().zip(&step.tips))
                .filter_map(|(reply, tip)| Some((reply, tip.filter(|tip| piece.contains(tip))?)))
                .map(|(reply, tip)| {
                    let draw = reply.next_draw(tip - piece.start);
                    (reply, draw)
                })
                .unzip();
            let drawn = self.runner.extend(self.cache.tree(), &step.rows[piece], &draws)?;
            replies.into_iter().zip(drawn).for_each(|(reply, drawn)| reply.push(drawn));
        }
        Ok(())
    }
}
