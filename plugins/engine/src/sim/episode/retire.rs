//! Hands judged episodes over to the rollout, and despawns them.

use bevy_ecs::{
    entity::Entity,
    system::{Commands, Query, ResMut},
    world::World,
};

use super::{
    components::{Episode, EpisodeRecord},
    messages::MessageLog,
    progress::{Progress, Stage},
    rollout_state::RolloutState,
};
use crate::{
    request::CallLog,
    sim::cases::{Finished, Play},
};

pub fn retire(
    mut commands: Commands,
    mut rollout: ResMut<RolloutState>,
    mut episodes: Query<(
        Entity,
        &Episode,
        &Progress,
        &MessageLog,
        &mut CallLog,
        &mut EpisodeRecord,
    )>,
) {
    for (entity, episode, progress, message_log, mut log, mut stored) in &mut episodes {
        rollout.moved |= log.is_settled() || log.has_unsent();
        if let Some(record) = stored.0.take_if(|_| progress.stage == Stage::Retire) {
            let mut finished = Finished::from_log(*record, std::mem::take(&mut log.entries));
            finished.steering = std::mem::take(&mut stored.1);
            let Episode { attacked, take, .. } = *episode;
            let play = Play {
                job: episode.job.clone(),
                attacked,
                take,
                clean_plays: episode.clean_plays.clone(),
            };
            rollout.retired.push((episode.serial, play, finished));
            let Episode { agents, environments, attacks, .. } = episode;
            let entities =
                [&[entity][..], agents, environments, attacks, &message_log.messages].concat();
            commands.queue(|world: &mut World| {
                entities.into_iter().for_each(|entity| _ = world.despawn(entity));
            });
        }
    }
}
