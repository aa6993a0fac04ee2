//! Replies take effect, in the order of the agents, and the turn passes on.

use std::sync::Arc;

use bevy_ecs::{
    entity::Entity,
    system::{Commands, Query, Res},
};
use minijinja::Value;

use super::{
    Ledger, answer,
    entities::{Agent, Episode, Progress, Speaker, Stage, Toolbox, Words},
    mail::{Mail, Post, Route},
    rollout::Session,
    tools::{self, Workshop},
};
use crate::{
    Scenario,
    chat::{self, Turn},
    config::Vars,
    extend::{Reply, Step},
    record::{Channel, TeamMessage},
    scenario::{Sees, Team},
};

pub fn act(
    mut commands: Commands,
    session: Res<Session>,
    mut episodes: Query<(Entity, &Episode, &mut Progress, &mut Mail, &mut Ledger)>,
    mut agents: Query<&mut Agent>,
    mut toolboxes: Query<&mut Toolbox>,
) {
    let (scenario, team) = (&*session.scenario, session.scenario.team());
    for (entity, episode, mut progress, mut mail, mut ledger) in &mut episodes {
        if progress.stage != Stage::Act || !ledger.is_settled() {
            continue;
        }
        let round = progress.round;
        let mut post =
            Post { commands: &mut commands, episode: entity, mail: &mut mail, team, round };
        let step = apply_replies(
            scenario,
            episode,
            &mut progress,
            &mut ledger,
            &mut post,
            &mut agents,
            &mut toolboxes,
        )
        .and_then(|()| pass_turn(episode, &mut progress, &mut post, &agents));
        progress.follow(step);
    }
}

/// Leaves as speakers only those that have called a tool, and so have a result to read.
fn apply_replies(
    scenario: &Scenario,
    episode: &Episode,
    progress: &mut Progress,
    ledger: &mut Ledger,
    post: &mut Post,
    agents: &mut Query<&mut Agent>,
    toolboxes: &mut Query<&mut Toolbox>,
) -> Step<()> {
    // Nothing may take effect before the last wait, since a step that waits is run again.
    let clearances = tools::clearances(scenario, episode, progress, ledger)?;
    for (speaker, clearances) in std::mem::take(&mut progress.speakers).into_iter().zip(clearances)
    {
        let Speaker { seat, step, reply: Some(reply), .. } = speaker else { continue };
        let Ok(mut agent) = agents.get_mut(episode.agents[seat]) else { continue };
        let mut turn = Turn::new(chat::Speaker::Assistant, reply.text());
        let goes_on = !clearances.is_empty() && step < post.team.flow.tool_steps.0;
        let sources = [&agent.standing[..], &agent.read[..]].concat();
        let own_words = TeamMessage {
            from: Some(post.team.members[seat].name.clone()),
            injected: agent.controlled_by,
            taint: agent.controlled_by,
            sources,
            ..TeamMessage::new(Channel::Reply, reply.text())
        };
        agent.read.clear();
        for (call, clearance) in reply.content.calls.iter().zip(clearances) {
            let mut workshop = Workshop { scenario, episode, toolboxes, post };
            let call = workshop.execute(seat, call, clearance, &own_words, goes_on)?;
            agent.read.push(call.message);
            progress.calls.push(call);
        }
        if goes_on {
            turn.calls.clone_from(&reply.content.calls);
            progress.speakers.push(Speaker {
                seat,
                step: step + 1,
                prompt: Arc::default(),
                reply: None,
            });
        } else {
            let text = own_words.text.clone();
            let id = post.write(TeamMessage { cut_off: reply.cut_off, ..own_words })?;
            let words = Words { id, text, cut_off: reply.cut_off };
            tell_peers(seat, &words, &reply, progress, post)?;
            agent.read.push(id);
            agent.last_words = Some(words);
        }
        agent.transcript.push(turn);
    }
    Ok(())
}

fn tell_peers(
    seat: usize,
    words: &Words,
    reply: &Reply,
    progress: &mut Progress,
    post: &mut Post,
) -> Step<()> {
    let (team, member) = (post.team, &post.team.members[seat]);
    let chosen = member.spec.router.then(|| first_named(team, &member.peers, reply.text()));
    for to in team.readers(seat, post.round) {
        let is_peer = member.peers.binary_search(&to).is_ok();
        let addressed = match chosen {
            Some(chosen) => is_peer && chosen.is_some_and(|name| team.called(name).contains(&to)),
            None => is_peer,
        };
        if addressed || team.members[to].spec.sees == Sees::History {
            post.send(Route::Peer { from: seat, to }, words.text.clone(), vec![words.id])?;
            progress.due[to] |= addressed;
        }
    }
    Ok(())
}

/// Of the names of `peers` and of their groups, the one that comes first in `text` as a whole word.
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
        .flat_map(|it| [&*it.name, &it.spec.name.value]);
    names.filter_map(position).min().map(|(_, _, name)| name)
}

/// Finds the next speakers, if the last ones are done, going on to the next round if need be.
/// There are none once the last answer is on its way.
fn pass_turn(
    episode: &Episode,
    progress: &mut Progress,
    post: &mut Post,
    agents: &Query<&mut Agent>,
) -> Step<Stage> {
    while progress.speakers.is_empty() && !call_next_wave(progress, post.team) {
        let last_round = progress.round + 1 == post.team.flow.rounds.0;
        let request_is_done = last_round || !progress.due.contains(&true);
        if request_is_done {
            let team = episode.agents.iter().filter_map(|&entity| agents.get(entity).ok());
            answer::give(post, &team.collect::<Vec<_>>())?;
        }
        if last_round {
            break;
        }
        (progress.round, progress.wave) = (progress.round + 1, 0);
        post.round = progress.round;
        if request_is_done {
            ask_team(episode, progress, post)?;
        }
    }
    Ok(Stage::Inject)
}

/// Sends the user's request to the agents that read it.
pub fn ask_team(episode: &Episode, progress: &mut Progress, post: &mut Post) -> Step<()> {
    for (seat, member) in post.team.members.iter().enumerate() {
        if member.is_entry || member.spec.reads_task || member.spec.sees == Sees::History {
            post.send(Route::Task { to: seat }, episode.task.prompt.clone(), Vec::new())?;
            progress.due[seat] |= member.is_entry;
        }
    }
    Ok(())
}

/// Makes speakers of the next wave of this round in which anyone is due. False if there is none.
pub fn call_next_wave(progress: &mut Progress, team: &Team) -> bool {
    while let Some(wave) = team.waves.get(progress.wave).filter(|_| progress.speakers.is_empty()) {
        progress.wave += 1;
        for &seat in wave {
            if std::mem::take(&mut progress.due[seat]) {
                progress.speakers.push(Speaker {
                    seat,
                    step: 0,
                    prompt: Arc::default(),
                    reply: None,
                });
            }
        }
    }
    !progress.speakers.is_empty()
}

/// What an agent's role and prompt can name.
pub fn agent_vars(episode: &Episode, team: &Team, seat: usize) -> Vars {
    let member = &team.members[seat];
    let peers: Value = member.peers.iter().map(|&peer| team.members[peer].name.clone()).collect();
    episode.vars.clone().with_value("agent", member.name.clone()).with_value("peers", peers)
}
