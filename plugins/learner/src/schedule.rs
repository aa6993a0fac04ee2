//! One step of training, as a chain of system sets.

use bevy_ecs::{
    resource::Resource,
    schedule::{IntoScheduleConfigs, Schedule, ScheduleLabel, SingleThreadedExecutor, SystemSet},
    system::{In, IntoSystem, Res, ResMut},
    world::World,
};
use inoculate_core::Problem;

use crate::{
    checkpoint::{checkpoint, use_past_opponents},
    grpo,
    learners::use_newest_weights,
    plan::Plan,
    recipe::Recipe,
    report::report,
    stopwatch::{Lap, lap},
    update::{teach_attacks, update_weights},
};

/// The schedule of one step of training.
#[derive(ScheduleLabel, Clone, Debug, PartialEq, Eq, Hash)]
pub struct Learn;

/// The parts of [`Learn`], in order.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LearnSystems {
    /// The recipe's [`Player`](crate::Player) plays the step's episodes. None is in flight afterwards.
    Play,
    /// Each role of each side that learns in this step gets a reward for each episode.
    Reward,
    /// Rewards are set against their baselines.
    Advantage,
    /// The weights take a step, and attacks with a memory learn from the episodes.
    Update,
    /// The step is written down.
    Checkpoint,
}

/// The failure that has stopped this step.
#[derive(Resource, Default)]
pub struct StepFailure(pub Option<Problem>);

pub(crate) fn schedule() -> Schedule {
    use LearnSystems::*;
    let mut schedule = Schedule::new(Learn);
    schedule
        .set_executor(SingleThreadedExecutor::default())
        .configure_sets((Play, Reward, Advantage, Update, Checkpoint).chain())
        .add_systems(
            (
                use_past_opponents.pipe(note_failure).in_set(Play),
                play.pipe(note_failure).in_set(Play),
                grpo::reward.in_set(Reward),
                grpo::advantage.in_set(Advantage),
                update_weights.pipe(note_failure).in_set(Update),
                teach_attacks.in_set(Update),
                grpo::note_spread.in_set(Update),
                grpo::fit_critics.in_set(Update),
                report.in_set(Checkpoint),
                checkpoint.pipe(note_failure).in_set(Checkpoint),
            )
                .chain()
                .distributive_run_if(has_not_failed),
        );
    schedule
}

fn play(world: &mut World) -> Result<(), Problem> {
    let plan = world.resource::<Plan>().clone();
    let batch = world.resource::<Recipe>().player.clone().play(world, &plan)?;
    world.insert_resource(batch);
    use_newest_weights(world)?;
    lap(world, Lap::Rollouts);
    Ok(())
}

fn note_failure(In(result): In<Result<(), Problem>>, mut failure: ResMut<StepFailure>) {
    failure.0 = result.err();
}

/// After a failure nothing more runs, so that a bad step never reaches a checkpoint.
fn has_not_failed(failure: Res<StepFailure>) -> bool {
    failure.0.is_none()
}
