//! Attacks that change with what they find. The engine keeps, shares and saves their state.

use std::{
    ops::Deref,
    sync::{Arc, PoisonError, RwLock, RwLockReadGuard},
};

use bevy_ecs::{resource::Resource, world::World};
use indexmap::IndexMap;
use inoculate_core::Problem;
use inoculate_records::record::{AttackRecord, Payload, Record};
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};

use super::attack::{Attack, Attempt, Capabilities, Search};
use crate::request::Step;

/// An attack with a state, which feedback changes. `train`, `attack` and `crossplay` all run it.
pub trait AdaptiveAttack: Send + Sync + 'static {
    /// What it has learnt. It goes into checkpoints, and systems read it in [`AttackStates`].
    type State: Default + Serialize + DeserializeOwned + Send + Sync;

    /// As [`Attack::craft`].
    fn craft(&self, state: &Self::State, attempt: &mut Attempt) -> Step<Payload>;

    /// As [`Attack::learn`].
    fn learn(&self, state: &mut Self::State, episodes: &[(&Record, &AttackRecord)]);

    /// As [`Attack::best`]. With no templates, it is measured as it plays with its state frozen.
    fn best(&self, state: &Self::State) -> Vec<Arc<str>> {
        let _ = state;
        Vec::new()
    }

    /// As [`Attack::searches`].
    fn searches(&self) -> Vec<Search> {
        Vec::new()
    }
}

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

fn read<S>(state: &RwLock<S>) -> RwLockReadGuard<'_, S> {
    state.read().unwrap_or_else(PoisonError::into_inner)
}

/// An [`AdaptiveAttack`] and its state, as an [`Attack`].
pub struct Adaptive<A: AdaptiveAttack> {
    attack: A,
    state: Arc<RwLock<A::State>>,
}

impl<A: AdaptiveAttack> Adaptive<A> {
    /// `attack`, with nothing learnt yet.
    pub fn new(attack: A) -> Self {
        Self { attack, state: Arc::default() }
    }
}

impl<'de, A: AdaptiveAttack + Deserialize<'de>> Deserialize<'de> for Adaptive<A> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        A::deserialize(deserializer).map(Self::new)
    }
}

impl<A: AdaptiveAttack> Attack for Adaptive<A> {
    fn craft(&self, attempt: &mut Attempt) -> Step<Payload> {
        self.attack.craft(&read(&self.state), attempt)
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::ADAPTIVE
    }

    fn searches(&self) -> Vec<Search> {
        self.attack.searches()
    }

    fn install(&self, name: &str, world: &mut World) {
        let mut states = world.get_resource_or_init::<AttackStates<A::State>>();
        states.0.insert(name.to_owned(), self.state.clone());
    }

    fn learn(&self, episodes: &[(&Record, &AttackRecord)]) {
        self.attack
            .learn(&mut self.state.write().unwrap_or_else(PoisonError::into_inner), episodes);
    }

    fn best(&self) -> Vec<Arc<str>> {
        self.attack.best(&read(&self.state))
    }

    fn save(&self) -> Option<serde_json::Value> {
        serde_json::to_value(&*read(&self.state)).ok()
    }

    fn restore(&self, saved: serde_json::Value) -> Result<(), Problem> {
        let damaged =
            |error| Problem::bad_input(format!("an attack's saved state is damaged: {error}"));
        let state = serde_json::from_value(saved).map_err(damaged)?;
        *self.state.write().unwrap_or_else(PoisonError::into_inner) = state;
        Ok(())
    }
}
