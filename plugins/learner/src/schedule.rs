//! What follows the playing of a step, as a chain of system sets.

use bevy_ecs::schedule::{
    IntoScheduleConfigs, Schedule, ScheduleLabel, SingleThreadedExecutor, SystemSet,
};

use crate::{advantage, checkpoint, play, report, reward, update};

/// The schedule that learns from one step's episodes.
#[derive(ScheduleLabel, Clone, Debug, PartialEq, Eq, Hash)]
pub struct Learn;

/// The parts of [`Learn`], in order.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LearnSystems {
    /// Each role of each side that learns in this step gets a reward for each episode.
    Reward,
    /// Rewards are set against their baselines.
    Advantage,
    /// The weights take a step, and attacks with a memory learn from the episodes.
    Update,
    /// The step is written down.
    Checkpoint,
}

pub(crate) fn schedule() -> Schedule {
    use LearnSystems::*;

    let mut schedule = Schedule::new(Learn);
    schedule
        .set_executor(SingleThreadedExecutor::default())
        .configure_sets((Reward, Advantage, Update, Checkpoint).chain())
        .add_systems((
            reward::reward.in_set(Reward),
            advantage::advantage.in_set(Advantage),
            (
                update::update_weights,
                update::teach_attacks,
                play::note_spread,
                advantage::fit_critics,
            )
                .chain()
                .in_set(Update),
            (report::report, checkpoint::checkpoint).chain().in_set(Checkpoint),
        ));
    schedule
}
