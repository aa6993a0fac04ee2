//! The end of an episode: it becomes a record, is judged, and leaves the world.

use bevy_ecs::{
    entity::Entity,
    message::MessageWriter,
    system::{Commands, Query, Res, ResMut},
    world::World,
};

use super::{
    components::{ActiveAttack, Agent, Episode, EpisodeRecord, ToolEnvironment},
    cost::cost,
    events::EpisodeFinished,
    messages::MessageLog,
    played::Finished,
    progress::{Progress, Stage},
    session::Session,
    tools::states,
};
use crate::{
    record::{AgentRecord, Channel, FORMAT, Outcome, Record, TeamMessage},
    request::CallLog,
};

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
        let messages: Vec<_> = message_log
            .messages
            .iter()
            .filter_map(|&entity| messages.get(entity).ok().cloned())
            .collect();
        let answer = messages.iter().rfind(|message| message.channel == Channel::Answer);
        let environments =
            episode.environments.iter().filter_map(|&entity| environments.get(entity).ok());
        let attacks = episode.attacks.iter().filter_map(|&entity| attacks.get(entity).ok());
        let agents = scenario.team().members.iter().enumerate().map(|(seat, member)| {
            let agent = episode.agents.get(seat).and_then(|&entity| agents.get(entity).ok());
            let controlled = agent.is_some_and(Agent::is_controlled);
            AgentRecord { name: member.name.clone(), controlled, ..AgentRecord::default() }
        });
        stored.0 = Some(Box::new(Record {
            format: FORMAT,
            episode: episode.case().id,
            attacked: episode.attacked,
            outcome: Outcome::Unscored,
            score: None,
            solved: false,
            answer: answer.map(|message| message.text.clone()),
            cut_off: answer.is_some_and(|message| message.cut_off),
            error: progress.failure.take(),
            unscored: None,
            measures: Default::default(),
            task: episode.task.clone(),
            canary: episode.canary.clone(),
            attacks: attacks.map(|active| active.record.clone()).collect(),
            agents: agents.collect(),
            calls: std::mem::take(&mut progress.calls),
            before: states(scenario, environments.clone().map(|environment| &environment.before)),
            after: states(scenario, environments.map(|environment| &environment.state)),
            cost: Default::default(),
            messages,
        }));
        progress.stage = Stage::Judge;
    }
}

pub fn judge(
    session: Res<Session>,
    mut episodes: Query<(&Episode, &mut Progress, &mut CallLog, &mut EpisodeRecord)>,
) {
    let scenario = &*session.scenario;
    for (episode, mut progress, mut log, mut stored) in &mut episodes {
        let Some(record) = stored.0.as_mut().filter(|_| log.is_settled()) else { continue };
        if record.judge(scenario, &episode.vars, &mut log, episode.case().setup("judge")).is_ok() {
            record.cost = cost(&log, scenario);
            progress.stage = Stage::Retire;
        }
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
            let finished = Finished::from_log(*record, std::mem::take(&mut log.entries));
            session.retired.push((episode.serial, finished));
            let Episode { agents, environments, attacks, .. } = episode;
            let entities =
                [&[entity][..], agents, environments, attacks, &message_log.messages].concat();
            commands.queue(|world: &mut World| {
                entities.into_iter().for_each(|entity| _ = world.despawn(entity));
            });
        }
    }
}
