//! Plays cases to their end. `run`, training and evaluation all come through here.

use std::sync::Arc;

use bevy_ecs::{resource::Resource, world::World};
use inoculate_core::Problem;

use super::{
    driver::{self, Sink},
    parallel,
};
use crate::{
    Scenario,
    sim::cases::{Job, Played},
};

/// Whatever turns jobs into judged episodes. Every command and learner plays through the one that
/// is in the world's [`Episodes`].
pub trait EpisodeSource: Send + Sync + 'static {
    /// Plays `jobs`, and hands them to `sink` in the same order.
    fn play(
        &self,
        world: &mut World,
        scenario: &Arc<Scenario>,
        jobs: &mut dyn Iterator<Item = Job>,
        sink: &mut Sink,
    ) -> Result<(), Problem>;
}

/// The source that plays the scenario's own team on the [`Simulate`](crate::sim::Simulate) schedule.
pub struct Simulation;

impl EpisodeSource for Simulation {
    fn play(
        &self,
        world: &mut World,
        scenario: &Arc<Scenario>,
        jobs: &mut dyn Iterator<Item = Job>,
        sink: &mut Sink,
    ) -> Result<(), Problem> {
        let unplayed = parallel::simulate(world, scenario, jobs, sink)?;
        driver::simulate(world, scenario, &mut unplayed.into_iter().chain(jobs), sink)
    }
}

/// Where a world's episodes come from. The default is the [`Simulation`].
#[derive(Resource, Clone)]
pub struct Episodes(Arc<dyn EpisodeSource>);

impl Episodes {
    /// Episodes from this `source`.
    pub fn from_source(source: impl EpisodeSource) -> Self {
        Self(Arc::new(source))
    }
}

impl Default for Episodes {
    fn default() -> Self {
        Self::from_source(Simulation)
    }
}

/// Plays cases or jobs, and hands them to `sink` in the same order, a few at a time.
///
/// The scenario's [`Policies`](crate::extend::Policies) must be open. No episode is left in the world afterwards.
pub fn rollout(
    world: &mut World,
    scenario: &Arc<Scenario>,
    jobs: impl IntoIterator<Item = impl Into<Job>>,
    mut sink: impl FnMut(Vec<Played>) -> Result<(), Problem> + Send,
) -> Result<(), Problem> {
    for attack in scenario.attacks() {
        if let Some(state) = attack.with.state() {
            state.install(&attack.name, world);
        }
    }
    let source = world.get_resource::<Episodes>().cloned().unwrap_or_default().0;
    source.play(world, scenario, &mut jobs.into_iter().fuse().map(Into::into), &mut sink)
}

/// Plays cases or jobs, and gives them all at once.
pub fn play_all(
    world: &mut World,
    scenario: &Arc<Scenario>,
    jobs: impl IntoIterator<Item = impl Into<Job>>,
) -> Result<Vec<Played>, Problem> {
    let mut played = Vec::new();
    rollout(world, scenario, jobs, |done| {
        played.extend(done);
        Ok(())
    })?;
    Ok(played)
}
