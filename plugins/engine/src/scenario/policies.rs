//! Opens the models that a scenario names.

use bevy_ecs::world::World;
use inoculate_core::Problem;

use super::parts::Scenario;
use crate::request::{Policies, Provider};

impl Policies {
    /// Opens each model of `scenario` that is not open yet.
    pub fn open(world: &mut World, scenario: &Scenario) -> Result<(), Problem> {
        Self::open_some(world, scenario, |_| true)
    }

    /// Opens only those that cost nothing, as a replay needs.
    #[doc(hidden)]
    pub fn open_free(world: &mut World, scenario: &Scenario) -> Result<(), Problem> {
        Self::open_some(world, scenario, |provider| provider.is_free())
    }

    fn open_some(
        world: &mut World,
        scenario: &Scenario,
        wanted: fn(&dyn Provider) -> bool,
    ) -> Result<(), Problem> {
        for (name, provider) in scenario.models().filter(|(_, provider)| wanted(&***provider)) {
            if !world.get_resource_or_init::<Self>().0.contains_key(name) {
                let policy =
                    provider.open(world).map_err(|problem| problem.at(provider.place()))?;
                world.resource_mut::<Self>().insert(name, policy);
            }
        }
        Ok(())
    }
}
