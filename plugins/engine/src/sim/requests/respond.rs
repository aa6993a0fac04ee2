//! The agents whose turn it is ask their models through their defenses.

use std::{borrow::Cow, cell::LazyCell, sync::Arc};

use bevy_ecs::system::{Query, Res};
use inoculate_records::record::TeamMessage;
use inoculate_rules::without_links;

use crate::{
    hooks::Response,
    request::{CallLog, Models, Party, Step},
    sim::episode::{Agent, Episode, MessageLog, Progress, RolloutState, Stage, provenance},
};

/// Runs before the requests go out, to make them, and again after, to take the replies.
pub fn respond(
    rollout: Res<RolloutState>,
    mut episodes: Query<(&Episode, &mut Progress, &MessageLog, &mut CallLog)>,
    messages: Query<&TeamMessage>,
    agents: Query<&Agent>,
) {
    let scenario = &*rollout.scenario;
    for (episode, mut progress, message_log, mut log) in &mut episodes {
        if progress.stage != Stage::Respond || !log.is_settled() {
            continue;
        }
        let first_request = *progress.first_request.get_or_insert(log.entries.len());
        let Progress { turns, calls, .. } = &mut *progress;
        let unanswered = turns.iter_mut().filter(|turn| turn.reply.is_none());
        let steps = unanswered.map(|turn| -> Step<()> {
            let Ok(agent) = agents.get(episode.agents[turn.agent_index]) else { return Ok(()) };
            // An insider's replies are not wrapped by defenses.
            let guards =
                scenario.guards(turn.agent_index).filter(|_| agent.controlled_by.is_clean());
            let party = Party::Agent(turn.agent_index);
            let seed = episode.case().team.nth(turn.number as u64);
            let seed = seed.named(&turn.name).nth(turn.step as u64);
            let mut response = Response {
                agent: &turn.name,
                model: &turn.model,
                sampling: turn.sampling,
                task: &episode.task,
                seed,
                models: Models { log: &mut log, party, seed },
                episode: &episode.vars,
                payer: party,
                inner: &guards.map(|(index, spec)| (index, &spec.with)).collect::<Vec<_>>(),
                given_bytes: 0,
                added_bytes: agent.added_bytes.clone(),
            };
            let mut reply = response.next(turn.prompt.clone().unwrap_or_default())?;
            if !response.inner.is_empty() {
                let provenance = LazyCell::new(|| provenance(turn, message_log, calls, &messages));
                let is_allowed = |link: &str| {
                    response.inner.iter().all(|(_, defense)| defense.allows_link(link, &provenance))
                };
                if let Cow::Owned(text) = without_links(reply.text(), is_allowed) {
                    Arc::make_mut(&mut reply).content.text = text;
                }
            }
            turn.reply = Some(reply);
            Ok(())
        });
        let step = steps.fold(Ok(()), Step::and);
        if step.is_ok() {
            progress.first_request = None;
            if !episode.job.keeps_prompts {
                log.drop_prompts(first_request);
            }
        }
        progress.follow(step.map(|()| Stage::Act));
    }
}
