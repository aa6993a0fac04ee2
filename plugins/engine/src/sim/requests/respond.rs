//! The agents whose turn it is ask their models through their defenses.

use bevy_ecs::system::{Query, Res};

use crate::{
    hooks::Response,
    request::{CallLog, Models, Party, Step},
    sim::episode::{Agent, Episode, Progress, RolloutState, Stage},
};

/// Runs before the requests go out, to make them, and again after, to take the replies.
pub fn respond(
    rollout: Res<RolloutState>,
    mut episodes: Query<(&Episode, &mut Progress, &mut CallLog)>,
    agents: Query<&Agent>,
) {
    let scenario = &*rollout.scenario;
    for (episode, mut progress, mut log) in &mut episodes {
        if progress.stage != Stage::Respond || !log.is_settled() {
            continue;
        }
        let first_request = *progress.first_request.get_or_insert(log.entries.len());
        let unanswered = progress.turns.iter_mut().filter(|turn| turn.reply.is_none());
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
            turn.reply = Some(response.next(turn.prompt.clone().unwrap_or_default())?);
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
