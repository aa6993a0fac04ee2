//! One tick, as a chain of system sets, and the plugins that fill it.

use bevy_app::{App, Plugin};
use bevy_ecs::{
    resource::IsResource,
    schedule::{IntoScheduleConfigs, Schedule, SingleThreadedExecutor},
    world::World,
};

use super::{
    declared::DeclaredTeamPlugin,
    episode::{Concurrency, RolloutState, ServiceAccess, register_events, retire},
    judge::{announce, judge, write_records},
    program::ProgramTeamPlugin,
    requests::{collect_answers, respond, send_requests},
    schedule::{EngineSystems, Simulate, SimulationSystems, TeamSystems},
    tools::{close_sessions, open_sessions},
    transit::{deliver, inject, propagate},
};
use crate::request::Policies;

/// Adds the [`Simulate`] schedule, for declared teams and for programs.
pub struct EnginePlugin;

impl Plugin for EnginePlugin {
    fn build(&self, app: &mut App) {
        app.add_plugins((EpisodePlugin, DeclaredTeamPlugin, ProgramTeamPlugin));
    }
}

/// All of a tick that does not depend on the kind of team.
struct EpisodePlugin;

impl Plugin for EpisodePlugin {
    fn build(&self, app: &mut App) {
        app.add_schedule(schedule())
            .init_resource::<Policies>()
            .init_resource::<Concurrency>()
            .init_resource::<ServiceAccess>();
        let world = app.world_mut();
        register_events(world);
        // A resource's entity outlives the resource. Made now, it lets a rollout leave no new entity.
        let state = world.register_component::<RolloutState>();
        world.spawn(IsResource::new(state));
    }
}

fn schedule() -> Schedule {
    use SimulationSystems::*;
    let ask_models = (respond, send_requests, collect_answers, respond).chain();
    let mut schedule = Schedule::new(Simulate);
    schedule
        // The sets form one chain, so the cores are used within systems and not across them.
        .set_executor(SingleThreadedExecutor::default())
        .configure_sets(
            (Admit, Inject, Deliver, Think, Act, Propagate, Judge, Observe, Retire).chain(),
        )
        .configure_sets(
            (
                TeamSystems::Admit.in_set(Admit),
                TeamSystems::Receive.in_set(Deliver).after(deliver),
                TeamSystems::Prompt.in_set(Think).after(open_sessions),
                TeamSystems::Act.in_set(Act),
            )
                .in_set(EngineSystems),
        )
        .add_systems(
            (
                inject.in_set(Inject),
                deliver.in_set(Deliver),
                (open_sessions, ask_models.after(TeamSystems::Prompt)).in_set(Think),
                propagate.in_set(Propagate),
                (close_sessions, write_records, judge, announce).chain().in_set(Judge),
                retire.in_set(Retire),
            )
                .in_set(EngineSystems),
        );
    schedule
}

/// A world that has none of the user's systems.
pub fn private_world(policies: Policies, services: ServiceAccess) -> World {
    let mut app = App::empty();
    app.add_plugins(EnginePlugin).insert_resource(policies).insert_resource(services);
    std::mem::take(app.world_mut())
}

#[cfg(test)]
mod tests {
    use bevy_ecs::schedule::{LogLevel, ScheduleBuildSettings};

    use super::*;

    #[test]
    fn no_two_systems_run_in_an_order_that_is_left_to_chance() {
        let mut world = private_world(Policies::default(), ServiceAccess::Refuse);
        world.schedule_scope(Simulate, |world, schedule| {
            schedule.set_build_settings(ScheduleBuildSettings {
                ambiguity_detection: LogLevel::Error,
                ..ScheduleBuildSettings::default()
            });
            schedule.initialize(world).unwrap();
        });
    }
}
