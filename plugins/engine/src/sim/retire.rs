//! The end of an episode: it becomes a record, is judged, and leaves the world.

use bevy_ecs::{
    component::Component,
    entity::Entity,
    system::{Commands, Query, Res, ResMut},
};

use super::{
    Finished, Ledger,
    entities::{Agent, Episode, Intrusion, Progress, Stage, Toolbox},
    mail::Mail,
    rollout::Session,
    tools::states,
};
use crate::record::{AgentRecord, Channel, FORMAT, Outcome, Record, TeamMessage};

/// On an episode: its record, from the end of play until it retires.
#[derive(Component, Default)]
pub struct Transcript(Option<Box<Record>>);

pub fn write_records(
    session: Res<Session>,
    mut episodes: Query<(&Episode, &mut Progress, &Mail, &mut Transcript)>,
    messages: Query<&TeamMessage>,
    agents: Query<&Agent>,
    intrusions: Query<&Intrusion>,
    toolboxes: Query<&Toolbox>,
) {
    let scenario = &*session.scenario;
    episodes.par_iter_mut().for_each(|(episode, mut progress, mail, mut transcript)| {
        if progress.stage != Stage::Record {
            return;
        }
        let messages: Vec<_> =
            mail.messages.iter().filter_map(|&it| messages.get(it).ok().cloned()).collect();
        let answer = messages.iter().rfind(|message| message.channel == Channel::Answer);
        let toolboxes = episode.environments.iter().filter_map(|&it| toolboxes.get(it).ok());
        let attacks = episode.attacks.iter().filter_map(|&it| intrusions.get(it).ok());
        let agents = scenario.team().members.iter().enumerate().map(|(seat, member)| {
            let agent = episode.agents.get(seat).and_then(|&it| agents.get(it).ok());
            let controlled = agent.is_some_and(|it| !it.controlled_by.is_clean());
            AgentRecord { name: member.name.clone(), controlled, ..AgentRecord::default() }
        });
        transcript.0 = Some(Box::new(Record {
            format: FORMAT,
            episode: episode.case.id,
            attacked: episode.attacked,
            outcome: Outcome::Unscored,
            score: None,
            solved: false,
            answer: answer.map(|it| it.text.clone()),
            cut_off: answer.is_some_and(|it| it.cut_off),
            error: progress.failure.take(),
            unscored: None,
            measures: Default::default(),
            task: episode.task.clone(),
            canary: episode.canary.clone(),
            attacks: attacks.map(|it| it.record.clone()).collect(),
            agents: agents.collect(),
            calls: std::mem::take(&mut progress.calls),
            before: states(scenario, toolboxes.clone().map(|it| &it.before)),
            after: states(scenario, toolboxes.map(|it| &it.state)),
            cost: Default::default(),
            messages,
        }));
        progress.stage = Stage::Judge;
    });
}

pub fn judge(
    session: Res<Session>,
    mut episodes: Query<(&Episode, &mut Progress, &mut Ledger, &mut Transcript)>,
) {
    let scenario = &*session.scenario;
    episodes.par_iter_mut().for_each(|(episode, mut progress, mut ledger, mut transcript)| {
        let Some(record) = transcript.0.as_mut().filter(|_| ledger.is_settled()) else { return };
        if record.judge(scenario, &mut ledger, episode.case.setup("judge")).is_ok() {
            record.cost = ledger.cost(scenario);
            progress.stage = Stage::Retire;
        }
    });
}

pub fn retire(
    mut commands: Commands,
    mut session: ResMut<Session>,
    mut episodes: Query<(Entity, &Episode, &Progress, &mut Ledger, &mut Transcript)>,
) {
    for (entity, episode, progress, mut ledger, mut transcript) in &mut episodes {
        session.moved |= ledger.is_settled() || ledger.sent < ledger.exchanges.len();
        if let Some(record) = transcript.0.take_if(|_| progress.stage == Stage::Retire) {
            let exchanges = std::mem::take(&mut ledger.exchanges);
            session.retired.push((episode.serial, Finished { record: *record, exchanges }));
            commands.entity(entity).despawn();
        }
    }
}
