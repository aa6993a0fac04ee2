//! Plays scripted episodes on all cores, each core in a world of its own.
//!
//! With a real model one world is best, since its requests then form one batch. With scripts the
//! engine's own work is all that there is, and episodes never touch one another.

use std::{
    any::TypeId,
    collections::BTreeMap,
    iter::repeat,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
    thread,
};

use bevy_ecs::{
    observer::Observer,
    query::With,
    schedule::{ApplyDeferred, SystemSet},
    world::World,
};
use bevy_tasks::{ComputeTaskPool, TaskPool};
use inoculate_core::Problem;

use super::driver::{self, Sink};
use crate::{
    Scenario,
    request::Policies,
    sim::{
        cases::{Job, Played},
        episode::{Concurrency, ServiceAccess},
        plugin::private_world,
        schedule::{EngineSystems, Simulate},
    },
};

/// About how many turns of agents a world is handed at a time.
const TURNS_PER_CHUNK: usize = 192;
/// The most episodes that are live in one world. More would not stay in the processor's cache.
const LIVE_EPISODES: usize = 32;

/// Plays `jobs` for as long as they need nothing of `world`, and gives back those that it took and
/// did not play.
pub fn simulate(
    world: &mut World,
    scenario: &Arc<Scenario>,
    jobs: &mut dyn Iterator<Item = Job>,
    sink: &mut Sink,
) -> Result<Vec<Job>, Problem> {
    // Each world would count to the limit by itself.
    if scenario.capacity().is_some() {
        return Ok(Vec::new());
    }
    let team = scenario.team();
    let limit = driver::live_limit(world, scenario);
    let chunk_size = (TURNS_PER_CHUNK / (team.members.len() * team.flow.rounds.0)).max(1);
    let cores = ComputeTaskPool::get_or_init(TaskPool::default).thread_num().min(limit / 2);
    let copies = (0..cores).map(|_| world.resource::<Policies>().duplicate());
    let copies: Vec<Policies> = copies.collect::<Option<_>>().unwrap_or_default();
    let is_small = jobs.size_hint().1.is_some_and(|count| count <= chunk_size);
    let is_free = scenario.models().all(|(_, provider)| provider.is_free());
    if copies.len() < 2 || is_small || !is_free || is_observed(world) {
        return Ok(Vec::new());
    }

    let room = Concurrency((limit / cores).min(LIVE_EPISODES));
    let outbox = Mutex::new(Outbox { sink, next: 0, waiting: BTreeMap::new(), result: Ok(()) });
    let has_stopped = AtomicBool::new(false);
    thread::scope(|scope| {
        let (queue, chunks) = mpsc::sync_channel(2 * cores);
        let chunks = Arc::new(Mutex::new(chunks));
        for (policies, chunks) in copies.into_iter().zip(repeat(chunks)) {
            let (outbox, has_stopped) = (&outbox, &has_stopped);
            scope.spawn(move || {
                let mut world = private_world(policies, ServiceAccess::Refuse);
                world.insert_resource(room);
                work(&mut world, scenario, &chunks, outbox, has_stopped)
            });
        }
        for number in 0.. {
            let chunk = Vec::from_iter(jobs.take(chunk_size));
            if chunk.is_empty() || queue.send((number, chunk)).is_err() || has_stopped.load(Relaxed)
            {
                break;
            }
        }
    });
    let outbox = outbox.into_inner().unwrap_or_else(PoisonError::into_inner);
    outbox.result?;
    Ok(outbox.waiting.into_values().flat_map(|chunk| chunk.jobs).collect())
}

/// Puts the chunks in order for the sink. A worker calls the sink itself, since its records are still
/// in its own core's cache.
struct Outbox<'a, 's> {
    sink: &'a mut Sink<'s>,
    /// The number of the chunk that the sink needs next.
    next: usize,
    waiting: BTreeMap<usize, Chunk>,
    result: Result<(), Problem>,
}

struct Chunk {
    jobs: Vec<Job>,
    /// `None` if a world of its own could not play them.
    played: Option<Vec<Played>>,
}

impl Outbox<'_, '_> {
    fn add(&mut self, number: usize, chunk: Chunk) {
        self.waiting.insert(number, chunk);
        while self.result.is_ok()
            && let Some(played) =
                self.waiting.get_mut(&self.next).and_then(|next| next.played.take())
        {
            self.waiting.remove(&self.next);
            self.next += 1;
            self.result = (self.sink)(played);
        }
    }
}

/// Plays chunks until one cannot be played here, such as one that calls a service. The rest go back unplayed.
fn work(
    world: &mut World,
    scenario: &Arc<Scenario>,
    chunks: &Mutex<mpsc::Receiver<(usize, Vec<Job>)>>,
    outbox: &Mutex<Outbox>,
    has_stopped: &AtomicBool,
) -> Option<()> {
    loop {
        let (number, jobs) = chunks.lock().ok()?.recv().ok()?;
        let played = if has_stopped.load(Relaxed) { None } else { play(world, scenario, &jobs) };
        let is_played = played.is_some();
        let mut outbox = outbox.lock().ok()?;
        outbox.add(number, Chunk { jobs, played });
        if !is_played || outbox.result.is_err() {
            has_stopped.store(true, Relaxed);
        }
    }
}

fn play(world: &mut World, scenario: &Arc<Scenario>, jobs: &[Job]) -> Option<Vec<Played>> {
    let mut played = Vec::with_capacity(jobs.len());
    let mut keep = |done| {
        played.extend(done);
        Ok(())
    };
    let play = || driver::simulate(world, scenario, &mut jobs.iter().cloned(), &mut keep);
    // A plugin that panics will do so again in the caller's world, and no later chunk waits for this one.
    catch_unwind(AssertUnwindSafe(play)).ok()?.ok()?;
    Some(played)
}

/// Whether an outside system or observer would miss episodes that are played in another world.
fn is_observed(world: &mut World) -> bool {
    let has_outside_systems = world.schedule_scope(Simulate, |world, schedule| {
        _ = schedule.initialize(world);
        let (Ok(mut all), Ok(own)) =
            (schedule.systems(), schedule.graph().systems_in_set(EngineSystems.intern()))
        else {
            return true;
        };
        // Bevy adds the systems that apply commands.
        all.any(|(key, system)| {
            !own.contains(&key) && system.system_type() != TypeId::of::<ApplyDeferred>()
        })
    });
    has_outside_systems || world.query_filtered::<(), With<Observer>>().iter(world).next().is_some()
}
