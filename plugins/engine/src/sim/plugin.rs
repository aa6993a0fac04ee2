//! Sets a world up to play episodes.

use bevy_app::{App, Plugin};

use super::{driver, rollout::Episodes};

/// Adds the [`Simulate`](crate::sim::Simulate) schedule.
pub struct EnginePlugin;

impl Plugin for EnginePlugin {
    fn build(&self, app: &mut App) {
        driver::prepare(app.world_mut());
        app.init_resource::<Episodes>();
    }
}
