//! Plays scripted episodes on all cores, each core in a world of its own.
//!
//! With a real model one world is best, since its requests then form one batch. With scripts the
//! engine's own work is all that there is, and episodes never touch one another.

use std::{
    any::TypeId,
    collections::VecDeque,
    sync::{Arc, mpsc},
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

use super::driver;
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
const TURNS_PER_CHUNK: usize = 96;
/// The most episodes that are live in one world. More would not stay in the processor's cache.
const LIVE_EPISODES: usize = 32;

/// Plays `jobs` for as long as they need nothing of `world`, and gives back those that it took and
/// did not play.
pub fn simulate(
    world: &mut World,
    scenario: &Arc<Scenario>,
    jobs: &mut dyn Iterator<Item = Job>,
    sink: &mut dyn FnMut(Vec<Played>) -> Result<(), Problem>,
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
    thread::scope(|scope| {
        let start = |policies| {
            let ((give, chunks), (results, take)) = (mpsc::channel(), mpsc::channel());
            scope.spawn(move || work(scenario, policies, room, chunks, results));
            (give, take)
        };
        let workers: Vec<_> = copies.into_iter().map(start).collect();
        let mut next_worker = workers.iter().cycle();
        let mut pending = VecDeque::new();
        loop {
            // Several for each, so that no worker waits while the sink is busy.
            while pending.len() < 6 * workers.len() {
                let chunk: Vec<Job> = jobs.take(chunk_size).collect();
                let Some((give, take)) = next_worker.next().filter(|_| !chunk.is_empty()) else {
                    break;
                };
                _ = give.send(chunk.clone());
                pending.push_back((chunk, take));
            }
            match pending.front().and_then(|(_, take)| take.recv().ok()) {
                Some(played) => sink(played)?,
                None => return Ok(pending.into_iter().flat_map(|(chunk, _)| chunk).collect()),
            }
            pending.pop_front();
        }
    })
}

/// Stops at the first chunk that it cannot play, such as one that calls a service.
fn work(
    scenario: &Arc<Scenario>,
    policies: Policies,
    room: Concurrency,
    chunks: mpsc::Receiver<Vec<Job>>,
    results: mpsc::Sender<Vec<Played>>,
) -> Option<()> {
    let mut world = private_world(policies, ServiceAccess::Refuse);
    world.insert_resource(room);
    for chunk in chunks {
        let mut played = Vec::with_capacity(chunk.len());
        let mut keep = |done| {
            played.extend(done);
            Ok(())
        };
        driver::simulate(&mut world, scenario, &mut chunk.into_iter(), &mut keep).ok()?;
        results.send(played).ok()?;
    }
    Some(())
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
