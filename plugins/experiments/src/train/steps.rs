//! Starts and steps a run of training, and tells the listener.

use std::{path::Path, sync::Arc};

use bevy_ecs::world::World;
use inoculate_core::{Problem, Seed};
use inoculate_engine::{
    Scenario,
    extend::{Preparation, TrainingLoop, TrainingMethod},
};

use crate::progress::{Listener, Progress};

/// Starts or takes up a run in `folder`. Each part of a warm-up is a phase.
pub(crate) fn start<'w>(
    method: &dyn TrainingMethod,
    world: &'w mut World,
    scenario: Arc<Scenario>,
    seed: Seed,
    folder: &Path,
    listener: Listener,
) -> Result<Box<dyn TrainingLoop + 'w>, Problem> {
    let mut last: Option<Preparation> = None;
    method.start(world, scenario, seed, folder, &mut |now| {
        listener(match last.replace(now.clone()) {
            Some(last) if last.label == now.label && last.done <= now.done => {
                Progress::Played { cases: (now.done - last.done) as u64, asr: None }
            }
            _ => Progress::phase(&now.label, now.done as u64, now.total as u64),
        });
    })
}

/// Takes steps until so many are done.
pub(crate) fn train_until(
    run: &mut dyn TrainingLoop,
    steps: usize,
    listener: Listener,
) -> Result<(), Problem> {
    while run.steps_done() < steps
        && let Some(step) = run.step()?
    {
        listener(Progress::Trained(step));
    }
    Ok(())
}
