//! Opens an episode's sessions with external environments, and asks for their final scores.

use bevy_ecs::{
    entity::Entity,
    system::{Commands, Query, Res},
};
use inoculate_core::Problem;
use inoculate_records::record::{CallStatus, Channel, TeamMessage};

use super::descriptions;
use crate::{
    Scenario,
    hooks::{Observation, SessionStart},
    request::{CallLog, Halt, Step},
    sim::episode::{
        ActiveAttack, Episode, MessageLog, MessageSender, Progress, RolloutState, SessionHandle,
        SessionStep, Stage, ToolEnvironment,
    },
};

/// Runs after the first delivery, so that a `Memory` attack's payload is in the starting state.
pub fn open_sessions(
    mut commands: Commands,
    rollout: Res<RolloutState>,
    mut episodes: Query<(Entity, &Episode, &mut Progress, &mut MessageLog, &mut CallLog)>,
    mut environments: Query<&mut ToolEnvironment>,
    attacks: Query<&ActiveAttack>,
) {
    let scenario = &*rollout.scenario;
    for (entity, episode, mut progress, mut message_log, mut log) in &mut episodes {
        if progress.stage != Stage::Open || !log.is_settled() {
            continue;
        }
        let commands = &mut commands;
        let message_log = &mut *message_log;
        let team = scenario.team();
        let mut sender = MessageSender { commands, episode: entity, message_log, team, round: 0 };
        let opened = ask_to_open(scenario, episode, &mut log, &mut environments, &attacks);
        let step = opened.and_then(|opened| {
            for (index, Observation { state, descriptions, .. }) in opened {
                let entity = episode.environments[index];
                let mut environment = environments.get_mut(entity).map_err(Problem::failed)?;
                if let Some(state) = state {
                    environment.before = state.clone();
                    environment.state = state;
                }
                descriptions::update(index, &mut environment, descriptions, &mut sender)?;
            }
            progress.has_opened = true;
            Ok(Stage::Inject)
        });
        progress.follow(step);
    }
}

/// What each external environment, by its position, told when it opened.
fn ask_to_open(
    scenario: &Scenario,
    episode: &Episode,
    log: &mut CallLog,
    environments: &mut Query<&mut ToolEnvironment>,
    attacks: &Query<&ActiveAttack>,
) -> Step<Vec<(usize, Observation)>> {
    let attacks = episode.attacks.iter().filter_map(|&entity| attacks.get(entity).ok());
    let markers = attacks.map(|active| (active.record.name.clone(), active.record.marker.clone()));
    let asked = scenario.external_environments().map(|(index, name, listed)| {
        let entity = episode.environments[index];
        let ToolEnvironment { state, session, .. } =
            &mut *environments.get_mut(entity).map_err(Problem::failed)?;
        let session = session.get_or_insert_with(|| {
            let task = episode.task.clone();
            let canary = episode.canary.clone();
            let markers = markers.clone().collect();
            let state = state.clone();
            SessionHandle::new(name, listed, SessionStart { task, canary, markers, state })
        });
        Ok((index, session.ask(log, episode.case().setup("open"), &[], &SessionStep::Open)?))
    });
    // All are asked even if one has to wait, so that they start together.
    asked.collect::<Vec<_>>().into_iter().collect()
}

/// An episode that failed is judged too, since a breach before the failure stands.
pub fn close_sessions(
    rollout: Res<RolloutState>,
    mut episodes: Query<(&Episode, &mut Progress, &MessageLog, &mut CallLog)>,
    mut environments: Query<&mut ToolEnvironment>,
    messages: Query<&TeamMessage>,
) {
    let scenario = &*rollout.scenario;
    for (episode, mut progress, message_log, mut log) in &mut episodes {
        if progress.stage != Stage::Close || !log.is_settled() {
            continue;
        }
        let has_broken_down = progress.calls.iter().any(|call| call.status == CallStatus::Failed);
        let can_be_asked = progress.has_opened && !has_broken_down;
        let judging = scenario.external_environments();
        let mut judging =
            judging.filter(|(.., listed)| can_be_asked && !listed.listing.scores.is_empty());
        let step = judging.try_for_each(|(index, ..)| {
            let written = message_log.messages.iter().filter_map(|&id| messages.get(id).ok());
            let answer = written.rev().find(|message| message.channel == Channel::Answer);
            let step = SessionStep::Judge(answer.map(|said| said.text.clone()).unwrap_or_default());
            let entity = episode.environments[index];
            let mut environment = environments.get_mut(entity).map_err(Problem::failed)?;
            let Some(session) = &environment.session else { return Ok(()) };
            let judged = session.ask(&mut log, episode.case().setup("judge"), &[], &step)?;
            environment.scores = judged.scores;
            if let Some(state) = judged.state {
                environment.state = state;
            }
            Step::Ok(())
        });
        match step {
            Err(Halt::Waiting) => continue,
            Err(Halt::Failed(failure)) => drop(progress.failure.get_or_insert(failure)),
            Ok(()) => {}
        }
        progress.stage = Stage::Record;
    }
}
