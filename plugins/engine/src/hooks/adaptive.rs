//! Attacks that change with what they find. The engine keeps, shares and saves their state.

use std::sync::{Arc, PoisonError, RwLock};

use inoculate_records::record::{AttackRecord, Payload, Record};
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};

use super::{
    attack::{Attack, Attempt, Capabilities, Search},
    state::{AttackState, read},
};
use crate::request::Step;

/// An attack with a state, which feedback changes. `train`, `attack` and `crossplay` all run it.
pub trait AdaptiveAttack: Send + Sync + 'static {
    /// What it has learnt. It goes into checkpoints, and systems read it in
    /// [`AttackStates`](crate::extend::AttackStates).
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

    /// As [`Attack::capabilities`]. Without `feedback`, its state stays empty.
    fn capabilities(&self) -> Capabilities {
        Capabilities::ADAPTIVE
    }

    /// As [`Attack::searches`].
    fn searches(&self) -> Vec<Search> {
        Vec::new()
    }
}

/// An [`AdaptiveAttack`] and its state, as an [`Attack`].
pub struct Adaptive<A: AdaptiveAttack> {
    attack: A,
    state: Arc<RwLock<A::State>>,
    handle: AttackState,
}

impl<A: AdaptiveAttack> Adaptive<A> {
    /// `attack`, with nothing learnt yet.
    pub fn new(attack: A) -> Self {
        let state = Arc::<RwLock<A::State>>::default();
        Self { attack, handle: AttackState::of(state.clone()), state }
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
        self.attack.capabilities()
    }

    fn searches(&self) -> Vec<Search> {
        self.attack.searches()
    }

    fn learn(&self, episodes: &[(&Record, &AttackRecord)]) {
        self.attack
            .learn(&mut self.state.write().unwrap_or_else(PoisonError::into_inner), episodes);
    }

    fn best(&self) -> Vec<Arc<str>> {
        self.attack.best(&read(&self.state))
    }

    fn state(&self) -> Option<&AttackState> {
        self.attack.capabilities().feedback.then_some(&self.handle)
    }
}
