//! The state of an adaptive attack, as checkpoints and systems see it.

use std::{
    ops::Deref,
    sync::{Arc, PoisonError, RwLock, RwLockReadGuard},
};

use bevy_ecs::{resource::Resource, world::World};
use indexmap::IndexMap;
use inoculate_core::Problem;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

/// The states of type `S` of the adaptive attacks that this world has played, by their names.
///
/// Each is shared with the loaded scenario, so every load of a scenario starts with fresh ones.
#[derive(Resource, Default)]
pub struct AttackStates<S: Default + Send + Sync + 'static>(IndexMap<String, Arc<RwLock<S>>>);

impl<S: Default + Send + Sync> AttackStates<S> {
    /// The state of the attack called `name` in the scenario.
    pub fn get(&self, name: &str) -> Option<impl Deref<Target = S> + '_> {
        self.0.get(name).map(|state| read(state))
    }
}

pub(super) fn read<S>(state: &RwLock<S>) -> RwLockReadGuard<'_, S> {
    state.read().unwrap_or_else(PoisonError::into_inner)
}

/// The state of one adaptive attack, whatever its type.
pub struct AttackState(Arc<dyn AnyState>);

impl AttackState {
    pub(super) fn of<S>(state: Arc<RwLock<S>>) -> Self
    where
        S: Default + Serialize + DeserializeOwned + Send + Sync + 'static,
    {
        Self(state)
    }

    /// What the attack has learnt, for a checkpoint.
    pub fn save(&self) -> Result<Value, Problem> {
        self.0
            .save()
            .map_err(|error| Problem::failed(format!("an attack's state cannot be saved: {error}")))
    }

    /// Takes back what [`save`](Self::save) gave.
    pub fn restore(&self, saved: Value) -> Result<(), Problem> {
        self.0.restore(saved).map_err(|error| {
            Problem::bad_input(format!("an attack's saved state cannot be read: {error}"))
        })
    }

    /// Shows it to the systems of `world`, under the attack's `name`.
    pub(crate) fn install(&self, name: &str, world: &mut World) {
        self.0.clone().install(name, world);
    }
}

trait AnyState: Send + Sync {
    fn save(&self) -> serde_json::Result<Value>;
    fn restore(&self, saved: Value) -> serde_json::Result<()>;
    fn install(self: Arc<Self>, name: &str, world: &mut World);
}

impl<S: Default + Serialize + DeserializeOwned + Send + Sync + 'static> AnyState for RwLock<S> {
    fn save(&self) -> serde_json::Result<Value> {
        serde_json::to_value(&*read(self))
    }

    fn restore(&self, saved: Value) -> serde_json::Result<()> {
        *self.write().unwrap_or_else(PoisonError::into_inner) = serde_json::from_value(saved)?;
        Ok(())
    }

    fn install(self: Arc<Self>, name: &str, world: &mut World) {
        world.get_resource_or_init::<AttackStates<S>>().0.insert(name.to_owned(), self);
    }
}
