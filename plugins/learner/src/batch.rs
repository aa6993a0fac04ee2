//! The episodes of one step.

use bevy_ecs::resource::Resource;
use inoculate_engine::sim::{Finished, Played};

/// The groups of one step, also those that were replaced for want of a gradient.
#[derive(Resource, Default)]
pub struct Batch(pub Vec<Group>);

/// Rollouts whose rewards are compared with one another.
#[non_exhaustive]
pub struct Group {
    /// The position of their task in the scenario.
    pub task: usize,
    /// The rollouts.
    pub rollouts: Vec<Played>,
    /// If an attacker has a weak team: each rollout again, against that.
    pub against_weak_team: Vec<Played>,
}

impl Group {
    /// The `rollouts` of the task at this position.
    pub fn new(task: usize, rollouts: Vec<Played>) -> Self {
        Self { task, rollouts, against_weak_team: Vec::new() }
    }
}

/// The episode that is learnt from. Where there is a twin, it only helps to judge this one.
pub fn episode(played: &Played) -> &Finished {
    played.episodes().next().expect("every case has an episode")
}
