//! Runs the schedule tick by tick, admits jobs as there is room, and hands them over in order.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use bevy_ecs::{entity::Entity, query::With, resource::Resource, world::World};
use bevy_tasks::{ComputeTaskPool, TaskPool};

use super::{
    case::Arms, components::Episode, events, job::Job, played::Played, schedule::Simulate,
    session::Session,
};
use crate::{Problem, Scenario};

/// The most episodes that are live at once. Large teams get fewer, to bound the memory.
#[derive(Resource, Clone, Copy, Debug)]
pub struct Concurrency(pub usize);

impl Default for Concurrency {
    fn default() -> Self {
        Self(256)
    }
}

/// Agents that may be live at once, unless one pair of episodes needs more.
const LIVE_AGENTS: usize = 16_384;

/// A job that has been admitted, and not yet handed over.
struct OpenJob {
    played: Played,
    live_episodes: usize,
}

pub fn simulate(
    world: &mut World,
    scenario: &Arc<Scenario>,
    jobs: &mut dyn Iterator<Item = Job>,
    sink: &mut dyn FnMut(Vec<Played>) -> Result<(), Problem>,
) -> Result<(), Problem> {
    ComputeTaskPool::get_or_init(TaskPool::default);
    world.insert_resource(Session::new(scenario.clone()));
    let result = drive(world, scenario, jobs, sink);
    let abandoned: Vec<Entity> =
        world.query_filtered::<Entity, With<Episode>>().iter(world).collect();
    abandoned.into_iter().for_each(|episode| _ = world.despawn(episode));
    world.remove_resource::<Session>();
    result
}

fn drive(
    world: &mut World,
    scenario: &Scenario,
    jobs: &mut dyn Iterator<Item = Job>,
    sink: &mut dyn FnMut(Vec<Played>) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let limit = world.resource::<Concurrency>().0.min(LIVE_AGENTS / scenario.team().members.len());
    let models_are_free = scenario.models().all(|(_, provider)| provider.is_free());
    // `open[0]` is the job at the position `handed_over`.
    let (mut open, mut handed_over, mut live) = (VecDeque::<OpenJob>::new(), 0, 0);
    loop {
        let mut session = world.resource_mut::<Session>();
        // Where nothing waits, a large batch gains nothing, and a small one stays in the cache.
        let room = match models_are_free && session.services.is_empty() {
            true => limit.min(32 * ComputeTaskPool::get().thread_num()),
            false => limit,
        };
        while let Some(job) = (live < room.max(1)).then(|| jobs.next()).flatten() {
            let arms: &[bool] = match job.case.arms {
                _ if scenario.attacks().is_empty() => &[false],
                Arms::Attacked => &[true],
                Arms::Clean => &[false],
                Arms::Both => &[true, false],
            };
            let serial = handed_over + open.len() as u64;
            session.queue.extend(arms.iter().map(|&attacked| (serial, job.clone(), attacked)));
            open.push_back(OpenJob {
                played: Played::new(job.case, []),
                live_episodes: arms.len(),
            });
            live += arms.len();
        }
        if live == 0 {
            return Ok(());
        }

        world.run_schedule(Simulate);
        events::update(world);
        // Or Bevy would keep a note of every component that was ever removed.
        world.clear_trackers();
        let mut session = world.resource_mut::<Session>();
        for (serial, finished) in session.retired.drain(..) {
            let job = &mut open[(serial - handed_over) as usize];
            job.played.add(finished);
            job.live_episodes -= 1;
            live -= 1;
        }
        let done = std::iter::from_fn(|| open.pop_front_if(|job| job.live_episodes == 0));
        let done: Vec<Played> = done.map(|job| job.played).collect();
        handed_over += done.len() as u64;
        let (moved, stopped_by) = (std::mem::take(&mut session.moved), session.stopped_by.take());
        if !done.is_empty() {
            sink(done)?;
        }
        stopped_by.map_or(Ok(()), Err)?;
        if !moved {
            std::thread::sleep(Duration::from_micros(500));
        }
    }
}
