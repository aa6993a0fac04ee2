//! Times the phases of a step.

use std::{collections::BTreeMap, time::Instant};

use bevy_ecs::{resource::Resource, world::World};

/// The parts of a step, in the order in which they begin.
#[derive(Clone, Copy)]
pub enum Lap {
    Twins,
    Search,
    Replays,
    Rollouts,
    Rewards,
    Examples,
    Scoring,
    Update,
}

impl Lap {
    fn name(self) -> &'static str {
        match self {
            Self::Twins => "twins",
            Self::Search => "search",
            Self::Replays => "replays",
            Self::Rollouts => "rollouts",
            Self::Rewards => "rewards",
            Self::Examples => "lessons",
            Self::Scoring => "scoring",
            Self::Update => "update",
        }
    }
}

#[derive(Resource)]
pub struct Stopwatch {
    last_lap: Instant,
    seconds: BTreeMap<&'static str, f64>,
}

impl Default for Stopwatch {
    fn default() -> Self {
        Self { last_lap: Instant::now(), seconds: BTreeMap::new() }
    }
}

impl Stopwatch {
    /// Adds the time since the last lap to `phase`.
    pub fn lap(&mut self, phase: Lap) {
        let now = Instant::now();
        *self.seconds.entry(phase.name()).or_default() += (now - self.last_lap).as_secs_f64();
        self.last_lap = now;
    }

    /// By the phase's name, to the millisecond.
    pub fn seconds(&self) -> BTreeMap<String, f64> {
        let rounded = |(name, time): (&&str, &f64)| (name.to_string(), (time * 1e3).round() / 1e3);
        self.seconds.iter().map(rounded).collect()
    }
}

/// [`Stopwatch::lap`], for the stopwatch of `world`.
pub fn lap(world: &mut World, phase: Lap) {
    world.get_resource_or_init::<Stopwatch>().lap(phase);
}
