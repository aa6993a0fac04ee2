//! Runs the schedule tick by tick, admits jobs as there is room, and hands them over in order.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use bevy_ecs::{
    entity::Entity,
    query::{Or, With},
    world::World,
};
use inoculate_core::Problem;

use crate::{
    Scenario,
    sim::{
        cases::{Job, OpenCase, Played},
        episode::{Concurrency, Episode, MemberOf, RolloutState, update_events},
        schedule::Simulate,
    },
};

/// Takes the cases that have been played, a few at a time, on the thread that played them.
pub type Sink<'a> = dyn FnMut(Vec<Played>) -> Result<(), Problem> + Send + 'a;

/// Agents that may be live at once, unless one pair of episodes needs more.
const LIVE_AGENTS: usize = 16_384;

/// The most episodes that may be live at once.
pub fn live_limit(world: &World, scenario: &Scenario) -> usize {
    world.resource::<Concurrency>().0.min(LIVE_AGENTS / scenario.team().members.len().max(1))
}

pub fn simulate(
    world: &mut World,
    scenario: &Arc<Scenario>,
    jobs: &mut dyn Iterator<Item = Job>,
    sink: &mut Sink,
) -> Result<(), Problem> {
    world.insert_resource(RolloutState::new(scenario.clone()));
    let result = drive(world, scenario, jobs, sink);
    let abandoned: Vec<Entity> =
        world.query_filtered::<Entity, Or<(With<Episode>, With<MemberOf>)>>().iter(world).collect();
    abandoned.into_iter().for_each(|entity| _ = world.despawn(entity));
    world.remove_resource::<RolloutState>();
    result
}

fn drive(
    world: &mut World,
    scenario: &Scenario,
    jobs: &mut dyn Iterator<Item = Job>,
    sink: &mut Sink,
) -> Result<(), Problem> {
    let room = live_limit(world, scenario);
    // `open[0]` is the job at the position `handed_over`.
    let mut open = VecDeque::<OpenCase>::new();
    let mut handed_over = 0;
    let mut live = 0;
    loop {
        let mut rollout = world.resource_mut::<RolloutState>();
        while let Some(job) = (live < room.max(1)).then(|| jobs.next()).flatten() {
            let (serial, (case, plays)) =
                (handed_over + open.len() as u64, OpenCase::new(job, scenario));
            live += plays.len();
            rollout.queue.extend(plays.into_iter().map(|play| (serial, play)));
            open.push_back(case);
        }
        if live == 0 {
            return Ok(());
        }

        world.run_schedule(Simulate);
        update_events(world);
        // Or Bevy would keep a note of every component that was ever removed.
        world.clear_trackers();
        let mut rollout = world.resource_mut::<RolloutState>();
        let RolloutState { retired, queue, .. } = &mut *rollout;
        for (serial, play, finished) in retired.drain(..) {
            match open[(serial - handed_over) as usize].finish(play, finished) {
                // Before later cases, which cannot be handed over until this one is.
                Some(next) => {
                    queue.insert(queue.partition_point(|(own, _)| *own <= serial), (serial, next));
                }
                None => live -= 1,
            }
        }
        let done = std::iter::from_fn(|| open.pop_front_if(|job| job.live_episodes == 0));
        let done: Vec<Played> = done.map(|job| job.played).collect();
        handed_over += done.len() as u64;
        let moved = std::mem::take(&mut rollout.moved);
        let stopped_by = rollout.stopped_by.take();
        if !done.is_empty() {
            sink(done)?;
        }
        stopped_by.map_or(Ok(()), Err)?;
        if !moved {
            // Services and endpoints wake this thread when they have an answer.
            std::thread::park_timeout(Duration::from_micros(500));
        }
    }
}
