//! Replies go to peers and results to callers, in the order of the agents, and the turn passes on.

use bevy_ecs::{
    entity::Entity,
    system::{Commands, Query, Res},
};
use inoculate_core::chat::{Speaker, Turn};

use super::{
    answer::give_answer,
    state::{DeclaredTeam, LastReply},
};
use crate::{
    request::{CallLog, Step},
    scenario::{Sees, Team},
    sim::{
        episode::{
            Agent, Episode, MessageLog, MessageSender, Progress, RolloutState, Route, Stage,
        },
        tools::{ExecutedTurn, ReplyWriter, ToolWorld},
    },
};

type Episodes<'w, 's> = Query<
    'w,
    's,
    (
        Entity,
        &'static Episode,
        &'static mut DeclaredTeam,
        &'static mut Progress,
        &'static mut MessageLog,
        &'static mut CallLog,
    ),
>;

pub fn act(
    mut commands: Commands,
    rollout: Res<RolloutState>,
    mut episodes: Episodes,
    mut agents: Query<&mut Agent>,
    mut world: ToolWorld,
) {
    let scenario = &*rollout.scenario;
    for (entity, episode, mut state, mut progress, mut message_log, mut log) in &mut episodes {
        if progress.stage != Stage::Act || !log.is_settled() {
            continue;
        }
        let sender = MessageSender {
            commands: &mut commands,
            episode: entity,
            message_log: &mut message_log,
            team: scenario.team(),
            round: progress.round,
        };
        let mut writer =
            ReplyWriter { scenario, episode, progress: &mut progress, sender, world: &mut world };
        let step = writer.execute(&mut log).and_then(|turns| {
            // A call that ran is a fact, so all are written down before a failure ends the episode.
            let mut ending = Ok(());
            for executed in turns {
                if let Ok(mut agent) = agents.get_mut(episode.agents[executed.turn.agent_index]) {
                    ending = ending.and(apply_reply(&mut writer, &mut state, &mut agent, executed));
                }
            }
            ending?;
            pass_turn(&mut writer, &mut state, &agents)
        });
        progress.follow(step.map(|()| Stage::Inject));
    }
}

/// An agent that called a tool keeps the turn, to read the result. Any other's reply goes to its peers.
fn apply_reply(
    writer: &mut ReplyWriter,
    state: &mut DeclaredTeam,
    agent: &mut Agent,
    executed: ExecutedTurn,
) -> Step<()> {
    let index = executed.turn.agent_index;
    let mailbox = &mut state.mailboxes[index];
    let message = executed.message(agent, [&mailbox.always_read[..], &mailbox.read].concat());
    mailbox.read.clear();

    let ExecutedTurn { turn, reply, outcomes } = executed;
    let keeps_turn = !outcomes.is_empty() && turn.step < writer.sender.team.flow.tool_steps.0;
    let mut ending = Ok(());
    for (asked, outcome) in reply.content.calls.iter().zip(outcomes) {
        let (id, result) = writer.apply_call(asked, outcome, &message)?;
        mailbox.read.push(id);
        let sent = result.and_then(|result| {
            if !keeps_turn {
                return Ok(());
            }
            let route = Route::Result { tool: result.tool, to: index };
            writer.sender.send(route, result.text, result.sources)
        });
        ending = ending.and(sent).and(writer.pull_rugs());
    }

    let mut said = Turn::new(Speaker::Assistant, reply.text());
    if keeps_turn {
        said.calls.clone_from(&reply.content.calls);
        said.server_fields.clone_from(&reply.content.server_fields);
        agent.transcript.push(said);
        writer.progress.turns.push(turn.next_step());
        return ending;
    }
    agent.transcript.push(said);
    let text = message.text.clone();
    let told = writer.sender.write(message).and_then(|id| {
        let last = LastReply { id, text, cut_off: reply.cut_off };
        let told = tell_peers(index, &last, state, &mut writer.sender);
        state.mailboxes[index].read.push(id);
        state.mailboxes[index].last_reply = Some(last);
        told
    });
    ending.and(told)
}

fn tell_peers(
    from: usize,
    reply: &LastReply,
    state: &mut DeclaredTeam,
    sender: &mut MessageSender,
) -> Step<()> {
    let team = sender.team;
    let member = &team.members[from];
    let chosen = member.spec.router.then(|| first_named(team, &member.peers, &reply.text));
    for to in team.readers(from, sender.round) {
        let is_peer = member.peers.binary_search(&to).is_ok();
        let is_addressed = match chosen {
            Some(chosen) => is_peer && chosen.is_some_and(|name| team.called(name).contains(&to)),
            None => is_peer,
        };
        if is_addressed || team.members[to].spec.sees == Sees::History {
            sender.send(Route::Peer { from, to }, reply.text.clone(), vec![reply.id])?;
            state.mailboxes[to].is_due |= is_addressed;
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

/// Finds the next agents to speak, if the last ones are done, going on to the next round if need be.
/// There are none once the last answer is on its way.
fn pass_turn(
    writer: &mut ReplyWriter,
    state: &mut DeclaredTeam,
    agents: &Query<&mut Agent>,
) -> Step<()> {
    let ReplyWriter { episode, progress, sender, .. } = writer;
    while !state.call_next_wave(sender.team, progress) {
        let is_last_round = progress.round + 1 == sender.team.flow.rounds.0;
        let request_is_done =
            is_last_round || state.mailboxes.iter().all(|mailbox| !mailbox.is_due);
        if request_is_done {
            let is_insider =
                |index: usize| agents.get(episode.agents[index]).is_ok_and(Agent::is_controlled);
            give_answer(sender, &state.mailboxes, is_insider)?;
        }
        if is_last_round {
            break;
        }
        progress.round += 1;
        sender.round = progress.round;
        state.wave = 0;
        if request_is_done {
            state.send_request(episode, sender)?;
        }
    }
    Ok(())
}
