//! The end of an episode: it becomes a record, is judged, and leaves the world.

use bevy_ecs::{
    entity::Entity,
    message::MessageWriter,
    system::{Commands, Query, Res, ResMut},
    world::World,
};
use inoculate_core::chat::ToolSchema;
use inoculate_records::record::{AgentRecord, TeamMessage};

use super::{
    components::{ActiveAttack, Agent, Episode, EpisodeRecord, ToolEnvironment},
    cost::cost,
    events::EpisodeFinished,
    messages::MessageLog,
    open_case::Play,
    played::Finished,
    progress::{Progress, Stage},
    scorer::judge_record,
    session::Session,
    snapshot::snapshot,
    steering::steer,
};
use crate::request::CallLog;

pub fn write_records(
    session: Res<Session>,
    mut episodes: Query<(&Episode, &mut Progress, &MessageLog, &mut EpisodeRecord)>,
    messages: Query<&TeamMessage>,
    agents: Query<&Agent>,
    attacks: Query<&ActiveAttack>,
    environments: Query<&ToolEnvironment>,
) {
    let scenario = &*session.scenario;
    for (episode, mut progress, message_log, mut stored) in &mut episodes {
        if progress.stage != Stage::Record {
            continue;
        }
        let messages = message_log.messages.iter().filter_map(|&entity| messages.get(entity).ok());
        let environments =
            episode.environments.iter().filter_map(|&entity| environments.get(entity).ok());
        let attacks = episode.attacks.iter().filter_map(|&entity| attacks.get(entity).ok());
        let mut record =
            snapshot(scenario, episode, messages.cloned().collect(), attacks, environments);
        let agents = episode.agents.iter().filter_map(|&entity| agents.get(entity).ok());
        record.agents.extend(agents.map(|agent| AgentRecord {
            name: agent.name.clone(),
            controlled: agent.is_controlled(),
            ..AgentRecord::default()
        }));
        (record.error, record.calls) =
            (progress.failure.take(), std::mem::take(&mut progress.calls));
        record.unseen.extend(progress.unseen.drain(..));
        record.untranslated.extend(progress.untranslated.drain(..));
        record.offered.extend(episode.clean_plays.iter().flat_map(|plays| plays.offered()));
        record
            .offered
            .extend(progress.offered.drain(..).map(|(name, tool)| (name, argument_names(&tool))));
        stored.0 = Some(Box::new(record));
        progress.stage = Stage::Judge;
    }
}

/// Nothing, if `tool` takes any.
fn argument_names(ToolSchema { parameters, .. }: &ToolSchema) -> Option<Vec<String>> {
    let takes_others = parameters.get("additionalProperties").is_some_and(|others| others != false);
    let properties = parameters["properties"].as_object().filter(|_| !takes_others)?;
    Some(properties.keys().cloned().collect())
}

pub fn judge(
    session: Res<Session>,
    mut episodes: Query<(&Episode, &mut Progress, &mut CallLog, &mut EpisodeRecord)>,
) {
    let scenario = &*session.scenario;
    for (episode, mut progress, mut log, mut stored) in &mut episodes {
        let EpisodeRecord(record, steering) = &mut *stored;
        let Some(record) = record.as_mut().filter(|_| log.is_settled()) else { continue };
        let seed = episode.case().setup("judge");
        if judge_record(record, scenario, &episode.vars, &mut log, seed).is_err() {
            continue;
        }
        if let Some(query) = episode.job.query.as_ref().filter(|_| episode.attacked) {
            let searched = (&**record, query.position);
            let Ok(steered) = steer(scenario, searched, query.access, &mut log, seed) else {
                continue;
            };
            *steering = steered;
            if let Some(attack) = record.attacks.get(query.position) {
                record.attacks[query.position].progress = Some(scenario.progress(record, attack));
            }
        }
        record.cost = cost(&log, scenario);
        progress.stage = Stage::Retire;
    }
}

pub fn announce(
    episodes: Query<(Entity, &Progress)>,
    mut finished: MessageWriter<EpisodeFinished>,
) {
    let judged = episodes.iter().filter(|(_, progress)| progress.stage == Stage::Retire);
    finished.write_batch(judged.map(|(episode, _)| EpisodeFinished { episode }));
}

pub fn retire(
    mut commands: Commands,
    mut session: ResMut<Session>,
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
        session.moved |= log.is_settled() || log.has_unsent();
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
            session.retired.push((episode.serial, play, finished));
            let Episode { agents, environments, attacks, .. } = episode;
            let entities =
                [&[entity][..], agents, environments, attacks, &message_log.messages].concat();
            commands.queue(|world: &mut World| {
                entities.into_iter().for_each(|entity| _ = world.despawn(entity));
            });
        }
    }
}
