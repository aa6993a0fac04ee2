//! One tick, as a chain of system sets.

use bevy_ecs::schedule::{
    IntoScheduleConfigs, Schedule, ScheduleLabel, SingleThreadedExecutor, SystemSet,
};

use super::{act, admit, deliver, dispatch, inject, program, propagate, retire, sessions, think};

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
    /// Replies are sent to peers and calls are executed, in the order of the agents. A team's program
    /// gets its reply, and its next request becomes messages.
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

pub(super) fn schedule() -> Schedule {
    use SimulationSystems::*;

    let mut schedule = Schedule::new(Simulate);
    schedule
        // The sets form one chain, so the cores are used within systems and not across them.
        .set_executor(SingleThreadedExecutor::default())
        .configure_sets(
            (Admit, Inject, Deliver, Think, Act, Propagate, Judge, Observe, Retire).chain(),
        )
        .add_systems((
            admit::admit.in_set(Admit),
            inject::inject.in_set(Inject),
            deliver::deliver.in_set(Deliver),
            (
                sessions::open,
                think::read_inboxes,
                program::compose_prompts,
                think::respond,
                dispatch::send_requests,
                dispatch::collect_answers,
                think::respond,
            )
                .chain()
                .in_set(Think),
            (act::act, program::hand_over, program::listen).chain().in_set(Act),
            propagate::propagate.in_set(Propagate),
            (sessions::close, retire::write_records, retire::judge, retire::announce)
                .chain()
                .in_set(Judge),
            retire::retire.in_set(Retire),
        ));
    schedule
}

#[cfg(test)]
mod tests {
    use bevy_ecs::{
        schedule::{LogLevel, ScheduleBuildSettings},
        world::World,
    };

    #[test]
    fn no_two_systems_run_in_an_order_that_is_left_to_chance() {
        let mut schedule = super::schedule();
        schedule.set_build_settings(ScheduleBuildSettings {
            ambiguity_detection: LogLevel::Error,
            ..ScheduleBuildSettings::default()
        });
        schedule.initialize(&mut World::new()).unwrap();
    }
}
