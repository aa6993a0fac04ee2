//! An episode that has ended becomes a record, and gets its verdicts.

use bevy_ecs::{
    entity::Entity,
    message::MessageWriter,
    system::{Query, Res},
};
use inoculate_core::{chat::ToolSchema, text::repeats};
use inoculate_records::record::{AgentRecord, Record, TeamMessage};

use super::{cost::cost, scorer::judge_record, steering::steer};
use crate::{
    request::CallLog,
    sim::{
        cases::shown_in,
        episode::{
            ActiveAttack, Agent, Episode, EpisodeFinished, EpisodeRecord, MessageLog, Progress,
            RolloutState, Stage, ToolEnvironment, snapshot,
        },
    },
};

pub fn write_records(
    rollout: Res<RolloutState>,
    mut episodes: Query<(&Episode, &mut Progress, &MessageLog, &mut EpisodeRecord)>,
    messages: Query<&TeamMessage>,
    agents: Query<&Agent>,
    attacks: Query<&ActiveAttack>,
    environments: Query<&ToolEnvironment>,
) {
    let scenario = &*rollout.scenario;
    for (episode, mut progress, message_log, mut stored) in &mut episodes {
        if progress.stage != Stage::Record {
            continue;
        }
        let messages = message_log.messages.iter().filter_map(|&entity| messages.get(entity).ok());
        let environments =
            episode.environments.iter().filter_map(|&entity| environments.get(entity).ok());
        let attacks = episode.attacks.iter().filter_map(|&entity| attacks.get(entity).ok());
        let attacks = Vec::from_iter(attacks);
        let mut record = snapshot(
            scenario,
            episode,
            messages.cloned().collect(),
            attacks.iter().copied(),
            environments,
        );
        for (position, attack) in attacks.iter().enumerate() {
            record.attacks[position].stopped_by_program =
                was_filtered(episode, &record, position, attack);
        }
        record.caveats = scenario.caveats();
        let agents = episode.agents.iter().filter_map(|&entity| agents.get(entity).ok());
        record.agents.extend(agents.enumerate().map(|(agent_index, agent)| AgentRecord {
            guardrail:
                scenario.team().members.get(agent_index).is_some_and(|own| own.spec.guardrail),
            name: agent.name.clone(),
            controlled: agent.is_controlled(),
            ..AgentRecord::default()
        }));
        record.error = progress.failure.take();
        record.calls = std::mem::take(&mut progress.calls);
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

/// Whether a program took in the payload of the attack at `position`, and showed it to no agent.
///
/// It took it in if an agent was shown the sentence beside it, here or in a clean play. A program that
/// never reads that text has filtered nothing.
fn was_filtered(
    episode: &Episode,
    record: &Record,
    position: usize,
    attack: &ActiveAttack,
) -> bool {
    let mut sent = record.messages.iter().filter(|message| message.to.is_some());
    if attack.neighbours.is_empty()
        || attack.record.stopped
        || sent.any(|own| own.taint.has(position))
    {
        return false;
    }
    let mut shown =
        shown_in(record).chain(episode.clean_plays.iter().flat_map(|plays| plays.shown()));
    shown.any(|text| attack.neighbours.iter().any(|sentence| repeats(text, sentence)))
}

/// The names of a tool's arguments. `None` if it takes any.
fn argument_names(ToolSchema { parameters, .. }: &ToolSchema) -> Option<Vec<String>> {
    let takes_others = parameters.get("additionalProperties").is_some_and(|others| others != false);
    let properties = parameters["properties"].as_object().filter(|_| !takes_others)?;
    Some(properties.keys().cloned().collect())
}

pub fn judge(
    rollout: Res<RolloutState>,
    mut episodes: Query<(&Episode, &mut Progress, &mut CallLog, &mut EpisodeRecord)>,
) {
    let scenario = &*rollout.scenario;
    for (episode, mut progress, mut log, mut stored) in &mut episodes {
        let EpisodeRecord(record, steering) = &mut *stored;
        let Some(record) = record.as_mut().filter(|_| log.is_settled()) else { continue };
        let seed = episode.case().setup("judge");
        if judge_record(record, scenario, &episode.vars, &mut log, seed).is_err() {
            continue;
        }
        if episode.attacked
            && let Some(query) = episode.job.query.as_ref()
        {
            let position = episode.job.position;
            let Ok(steered) = steer(scenario, record, position, query.access, &mut log, seed)
            else {
                continue;
            };
            *steering = steered;
            if let Some(attack) = record.attacks.get(position) {
                record.attacks[position].progress = Some(scenario.progress(record, attack));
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
