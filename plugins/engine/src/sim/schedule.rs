//! The names of the schedule and of its parts.

use bevy_app::App;
use bevy_ecs::{
    schedule::{IntoScheduleConfigs, ScheduleLabel, SystemSet},
    system::ScheduleSystem,
};

/// The schedule of one tick, in which every live episode that is not waiting takes one step.
#[derive(ScheduleLabel, Clone, Debug, PartialEq, Eq, Hash)]
pub struct Simulate;

/// The parts of a tick, in order.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SimulationSystems {
    /// Queued cases become episodes, with their agents, environments and attacks.
    Admit,
    /// Attacks write payloads into the messages in transit.
    Inject,
    /// Defenses screen those messages, which then reach their readers.
    Deliver,
    /// The agents whose turn it is ask their models, and all requests go to policies and services.
    Think,
    /// Replies are sent to peers and calls are executed, in the order of the agents.
    Act,
    /// New messages take on the taint of what they were derived from.
    Propagate,
    /// Episodes that have ended become records, and get their verdicts.
    Judge,
    /// For outside systems, which read this tick's events and the components that they name.
    Observe,
    /// Judged episodes are handed over and despawned.
    Retire,
}

/// Holds every system of the engine's own. Any other system is an observer.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EngineSystems;

/// The places in a tick at which the plugin for a kind of team takes part.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TeamSystems {
    /// Queued cases become episodes of this kind.
    Admit,
    /// Agents take the messages that have arrived.
    Receive,
    /// The agents whose turn it is get their prompts.
    Prompt,
    /// Replies take effect, and the turn passes on.
    Act,
}

impl TeamSystems {
    /// Adds `systems` at this place. An episode has one kind of team, so the order of plugins is no matter.
    pub fn add<M>(self, app: &mut App, systems: impl IntoScheduleConfigs<ScheduleSystem, M>) {
        app.add_systems(Simulate, systems.in_set(self).ambiguous_with(self));
    }
}
