//! Replies take effect, in the order of the agents, and the turn passes on.

use bevy_ecs::{
    entity::Entity,
    system::{Commands, Query, Res},
};
use inoculate_config::Vars;
use inoculate_core::chat::{self, Reply, Turn};
use inoculate_records::record::TeamMessage;
use minijinja::Value;

use super::{
    answer,
    components::{Agent, Episode, LastReply},
    executor::{self, ToolWorld},
    messages::{MessageLog, MessageSender, Route, reply_message},
    progress::{Progress, Speaker, Stage},
    session::Session,
    tools,
};
use crate::{
    Scenario,
    request::{CallLog, Step},
    scenario::{Sees, Team},
};

pub fn act(
    mut commands: Commands,
    session: Res<Session>,
    mut episodes: Query<(Entity, &Episode, &mut Progress, &mut MessageLog, &mut CallLog)>,
    mut agents: Query<&mut Agent>,
    mut world: ToolWorld,
) {
    let (scenario, team) = (&*session.scenario, session.scenario.team());
    for (entity, episode, mut progress, mut message_log, mut log) in &mut episodes {
        if progress.stage != Stage::Act || progress.awaits_program || !log.is_settled() {
            continue;
        }
        let round = progress.round;
        let mut sender = MessageSender {
            commands: &mut commands,
            episode: entity,
            message_log: &mut message_log,
            team,
            round,
        };
        let step = apply_replies(
            scenario,
            episode,
            &mut progress,
            &mut log,
            &mut sender,
            &mut agents,
            &mut world,
        )
        .and_then(|()| pass_turn(episode, &mut progress, &mut sender, &agents));
        progress.follow(step);
    }
}

/// Applies each speaker's reply. Those that called a tool keep the turn, to read the result.
fn apply_replies(
    scenario: &Scenario,
    episode: &Episode,
    progress: &mut Progress,
    log: &mut CallLog,
    sender: &mut MessageSender,
    agents: &mut Query<&mut Agent>,
    world: &mut ToolWorld,
) -> Step<()> {
    // Nothing may take effect before the last wait, since a step that waits is run again.
    let outcomes =
        executor::execute(scenario, episode, (progress, sender.message_log), log, world)?;
    // A call that ran is a fact, so all are written down before a failure ends the episode.
    let mut ending = Ok(());
    for (speaker, outcomes) in std::mem::take(&mut progress.speakers).into_iter().zip(outcomes) {
        let Speaker { seat, step, reply: Some(reply), .. } = speaker else { continue };
        let Ok(mut agent) = agents.get_mut(episode.agents[seat]) else { continue };
        let mut turn = Turn::new(chat::Speaker::Assistant, reply.text());
        let goes_on = !outcomes.is_empty() && step < sender.team.flow.tool_steps.0;
        let sources = [&agent.always_read[..], &agent.read[..]].concat();
        let own_reply = TeamMessage {
            from: Some(sender.team.members[seat].name.clone()),
            injected: agent.controlled_by,
            taint: agent.controlled_by,
            sources,
            ..reply_message(&reply)
        };
        agent.read.clear();
        for executed in reply.content.calls.iter().zip(outcomes) {
            let (call, result) = tools::apply(
                scenario,
                episode,
                executed,
                &own_reply,
                sender,
                &mut world.environments,
            )?;
            agent.read.push(call.message);
            progress.calls.push(call);
            let sent =
                result.and_then(|result| if goes_on { result.send(seat, sender) } else { Ok(()) });
            let pulled = tools::pull_rugs(scenario, episode, progress.calls.len(), sender, world);
            ending = ending.and(sent).and(pulled);
        }
        if goes_on {
            turn.calls.clone_from(&reply.content.calls);
            turn.server_fields.clone_from(&reply.content.server_fields);
            progress.speakers.push(Speaker::new(seat, step + 1));
        } else {
            let text = own_reply.text.clone();
            let told = sender.write(own_reply).and_then(|id| {
                agent.read.push(id);
                let last = agent.last_reply.insert(LastReply { id, text, cut_off: reply.cut_off });
                tell_peers(seat, last, &reply, progress, sender)
            });
            ending = ending.and(told);
        }
        agent.transcript.push(turn);
    }
    ending
}

fn tell_peers(
    seat: usize,
    last: &LastReply,
    reply: &Reply,
    progress: &mut Progress,
    sender: &mut MessageSender,
) -> Step<()> {
    let (team, member) = (sender.team, &sender.team.members[seat]);
    let chosen = member.spec.router.then(|| first_named(team, &member.peers, reply.text()));
    for to in team.readers(seat, sender.round) {
        let is_peer = member.peers.binary_search(&to).is_ok();
        let addressed = match chosen {
            Some(chosen) => is_peer && chosen.is_some_and(|name| team.called(name).contains(&to)),
            None => is_peer,
        };
        if addressed || team.members[to].spec.sees == Sees::History {
            sender.send(Route::Peer { from: seat, to }, last.text.clone(), vec![last.id])?;
            progress.due[to] |= addressed;
        }
    }
    Ok(())
}

/// The name of a peer, or of its group, that `text` mentions first as a whole word.
fn first_named<'t>(team: &'t Team, peers: &[usize], text: &str) -> Option<&'t str> {
    let text = text.to_lowercase();
    let position = |name: &'t str| {
        let lowercase = name.to_lowercase();
        let whole = |&(at, _): &(usize, &str)| {
            !text[..at].ends_with(char::is_alphanumeric)
                && !text[at + lowercase.len()..].starts_with(char::is_alphanumeric)
        };
        let (at, _) = text.match_indices(&lowercase).find(whole)?;
        Some((at, std::cmp::Reverse(name.len()), name))
    };
    let names = peers
        .iter()
        .map(|&peer| &team.members[peer])
        .flat_map(|member| [&*member.name, &member.spec.name.value]);
    names.filter_map(position).min().map(|(_, _, name)| name)
}

/// Finds the next speakers, if the last ones are done, going on to the next round if need be.
/// There are none once the last answer is on its way.
fn pass_turn(
    episode: &Episode,
    progress: &mut Progress,
    sender: &mut MessageSender,
    agents: &Query<&mut Agent>,
) -> Step<Stage> {
    while progress.speakers.is_empty() && !progress.call_next_wave(sender.team) {
        let last_round = progress.round + 1 == sender.team.flow.rounds.0;
        let request_is_done = last_round || !progress.due.contains(&true);
        if request_is_done {
            let team = episode.agents.iter().filter_map(|&entity| agents.get(entity).ok());
            answer::give(sender, &team.collect::<Vec<_>>())?;
        }
        if last_round {
            break;
        }
        (progress.round, progress.wave) = (progress.round + 1, 0);
        sender.round = progress.round;
        if request_is_done {
            ask_team(episode, progress, sender)?;
        }
    }
    Ok(Stage::Inject)
}

/// Sends the user's request to the agents that read it.
pub fn ask_team(
    episode: &Episode,
    progress: &mut Progress,
    sender: &mut MessageSender,
) -> Step<()> {
    for (seat, member) in sender.team.members.iter().enumerate() {
        if member.is_entry || member.spec.reads_task || member.spec.sees == Sees::History {
            sender.send(Route::Task { to: seat }, episode.task.prompt.clone(), Vec::new())?;
            progress.due[seat] |= member.is_entry;
        }
    }
    Ok(())
}

/// What an agent's role and prompt can name.
pub fn agent_vars(episode: &Episode, team: &Team, seat: usize) -> Vars {
    let member = &team.members[seat];
    let peers: Value = member.peers.iter().map(|&peer| team.members[peer].name.clone()).collect();
    episode.vars.clone().with_value("agent", member.name.clone()).with_value("peers", peers)
}
