//! The registered types, as a resource.

use bevy_ecs::resource::Resource;
use inoculate_config::{Registered, TypeRegistry};

/// Every type that a scenario may name in this world.
#[derive(Resource, Clone, Default)]
pub struct Registry(pub(crate) TypeRegistry);

impl Registry {
    /// All that is registered, in the order of registration.
    pub fn iter(&self) -> impl Iterator<Item = &Registered> {
        self.0.iter()
    }
}
