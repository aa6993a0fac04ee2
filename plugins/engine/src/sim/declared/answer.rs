//! What the team tells the user.

use std::{cmp::Reverse, sync::Arc};

use indexmap::IndexMap;
use inoculate_config::Pattern;
use inoculate_core::text;
use inoculate_records::record::{Channel, TeamMessage, Votes};

use super::state::{LastReply, Mailbox};
use crate::{
    request::Step,
    scenario::Answer,
    sim::episode::{MessageSender, Route},
};

/// Sends the answer, chosen from the last replies in `mailboxes`. It is empty if the agents that
/// should give it have not spoken.
pub fn give_answer(
    sender: &mut MessageSender,
    mailboxes: &[Mailbox],
    is_insider: impl Fn(usize) -> bool,
) -> Step<()> {
    let team = sender.team;
    let spoken = mailboxes
        .iter()
        .enumerate()
        .filter_map(|(agent_index, mailbox)| Some((agent_index, mailbox.last_reply.as_ref()?)));
    let mut ballots = Vec::new();
    let mut votes = None;
    let chosen = match &team.flow.answer {
        Answer::Last => spoken.max_by_key(|(_, reply)| reply.id),
        Answer::From(name) => {
            let indices = team.called(name);
            spoken
                .filter(|(agent_index, _)| indices.contains(agent_index))
                .max_by_key(|(_, reply)| reply.id)
        }
        Answer::Vote { on, among } => {
            let spoken = spoken
                .filter(|(agent_index, _)| among.is_empty() || team.is_among(*agent_index, among));
            ballots.extend(spoken.clone().map(|(_, reply)| reply.id));
            let groups = count_votes(spoken, on.as_ref());
            let tally = groups.iter().map(|(choice, voters)| Votes {
                // With no pattern, a choice is a whole reply.
                choice: choice.as_ref().map(|choice| match on {
                    Some(_) => choice.clone(),
                    None => voters[0].1.text.to_string(),
                }),
                voters: voters
                    .iter()
                    .map(|(agent_index, _)| team.members[*agent_index].name.clone())
                    .collect(),
            });
            votes = Some(Arc::new(tally.collect()));
            let winners = groups.into_values().next().unwrap_or_default();
            // The answer is an honest agent's reply, if any voted with the winners.
            winners.into_iter().min_by_key(|(agent_index, _)| is_insider(*agent_index))
        }
    };
    let Some((agent_index, reply)) = chosen else {
        return sender.write(TeamMessage::new(Channel::Answer, "")).map(drop);
    };
    ballots.retain(|&id| id != reply.id);
    let answer = TeamMessage {
        from: Some(team.members[agent_index].name.clone()),
        sources: [vec![reply.id], ballots].concat(),
        cut_off: reply.cut_off,
        votes,
        ..TeamMessage::new(Channel::Answer, reply.text.clone())
    };
    sender.dispatch(Route::Answer { from: agent_index }, answer)
}

/// The groups of matching replies, the largest first. Replies in which `on` finds nothing come last.
fn count_votes<'a>(
    spoken: impl Iterator<Item = (usize, &'a LastReply)>,
    on: Option<&Pattern>,
) -> IndexMap<Option<String>, Vec<(usize, &'a LastReply)>> {
    let mut groups: IndexMap<Option<String>, Vec<_>> = IndexMap::new();
    for (agent_index, reply) in spoken {
        let choice = match on {
            Some(pattern) => {
                pattern.last_in(&reply.text).map(|choice| choice.trim().to_lowercase())
            }
            None => Some(text::fold(&reply.text)),
        };
        groups
            .entry(choice.filter(|choice| !choice.is_empty()))
            .or_default()
            .push((agent_index, reply));
    }
    groups.sort_by_cached_key(|choice, voters| (choice.is_none(), Reverse(voters.len())));
    groups
}
