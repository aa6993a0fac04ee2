//! Sets a world up to play episodes.

use bevy_app::{App, Plugin};

use super::{driver::Concurrency, events, rollout::Episodes, schedule::schedule};
use crate::request::Policies;

/// Adds the [`Simulate`](crate::sim::Simulate) schedule.
pub struct SimulationPlugin;

impl Plugin for SimulationPlugin {
    fn build(&self, app: &mut App) {
        events::register(app.world_mut());
        app.add_schedule(schedule())
            .init_resource::<Policies>()
            .init_resource::<Concurrency>()
            .init_resource::<Episodes>();
    }
}
