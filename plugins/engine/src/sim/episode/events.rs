//! What happens in episodes, as Bevy messages. Read them in
//! [`SimulationSystems::Observe`](crate::sim::SimulationSystems::Observe), while their entities live.

use bevy_ecs::{
    entity::Entity,
    message::{Message, Messages},
    world::World,
};

/// An episode has been spawned, with its agents, environments and attacks.
#[derive(Message, Clone, Copy, Debug)]
#[non_exhaustive]
pub struct EpisodeStarted {
    /// The entity with its [`Episode`](crate::sim::Episode).
    pub episode: Entity,
}

/// A message has its final text and taint. One that goes to a reader has passed attacks and
/// defenses and arrived; an agent's own reply or call has been written.
#[derive(Message, Clone, Copy, Debug)]
#[non_exhaustive]
pub struct MessageDelivered {
    /// The entity with its [`Episode`](crate::sim::Episode).
    pub episode: Entity,
    /// The entity with the [`TeamMessage`](inoculate_records::record::TeamMessage).
    pub message: Entity,
}

/// An episode has been judged, and will be despawned at the end of this tick. A goal that needs
/// the clean twin is settled only later, in what the rollout hands over.
#[derive(Message, Clone, Copy, Debug)]
#[non_exhaustive]
pub struct EpisodeFinished {
    /// The entity with its [`EpisodeRecord`](crate::sim::EpisodeRecord).
    pub episode: Entity,
}

pub fn register_events(world: &mut World) {
    world.init_resource::<Messages<EpisodeStarted>>();
    world.init_resource::<Messages<MessageDelivered>>();
    world.init_resource::<Messages<EpisodeFinished>>();
}

/// Drops the messages of the tick before this one, as an app does after each frame.
pub fn update_events(world: &mut World) {
    world.resource_mut::<Messages<EpisodeStarted>>().update();
    world.resource_mut::<Messages<MessageDelivered>>().update();
    world.resource_mut::<Messages<EpisodeFinished>>().update();
}
