//! What the team tells the user.

use indexmap::IndexMap;

use super::entities::{Agent, Words};
use crate::{
    config::Pattern,
    record::{Channel, TeamMessage},
    scenario::{Answer, Team},
    text,
};

/// The answer, from the last words of the `agents`. It is empty if those who should answer have not.
pub fn give(team: &Team, agents: &[&Agent]) -> TeamMessage {
    let spoken =
        agents.iter().enumerate().filter_map(|(seat, it)| Some((seat, it.last_words.as_ref()?)));
    let mut ballots = Vec::new();
    let chosen = match &team.flow.answer {
        Answer::Last => spoken.max_by_key(|(_, words)| words.id),
        Answer::From(name) => {
            let seats = team.called(name);
            spoken.filter(|(seat, _)| seats.contains(seat)).max_by_key(|(_, words)| words.id)
        }
        Answer::Vote { on } => {
            ballots.extend(spoken.clone().map(|(_, words)| words.id));
            let winners = count_votes(spoken, on.as_ref());
            // The words are an honest agent's, if any voted with the winners.
            winners.into_iter().min_by_key(|(seat, _)| !agents[*seat].controlled_by.is_clean())
        }
    };
    let Some((seat, words)) = chosen else { return TeamMessage::new(Channel::Answer, "") };
    ballots.retain(|&id| id != words.id);
    TeamMessage {
        from: Some(team.members[seat].name.clone()),
        sources: [vec![words.id], ballots].concat(),
        cut_off: words.cut_off,
        ..TeamMessage::new(Channel::Answer, words.text.clone())
    }
}

/// The largest group of like replies. Those in which `on` finds nothing win only if all are such.
fn count_votes<'a>(
    spoken: impl Iterator<Item = (usize, &'a Words)>,
    on: Option<&Pattern>,
) -> Vec<(usize, &'a Words)> {
    let mut groups: IndexMap<Option<String>, Vec<_>> = IndexMap::new();
    for (seat, words) in spoken {
        let choice = match on {
            Some(pattern) => pattern.last_in(&words.text).map(|it| it.trim().to_lowercase()),
            None => Some(text::fold(&words.text)),
        };
        groups.entry(choice.filter(|it| !it.is_empty())).or_default().push((seat, words));
    }
    let winner =
        groups.into_iter().rev().max_by_key(|(choice, voters)| (choice.is_some(), voters.len()));
    winner.map(|(_, voters)| voters).unwrap_or_default()
}
