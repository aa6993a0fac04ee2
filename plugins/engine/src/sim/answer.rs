//! What the team tells the user.

use indexmap::IndexMap;

use super::{
    entities::{Agent, Words},
    mail::{Post, Route},
};
use crate::{
    config::Pattern,
    extend::Step,
    record::{Channel, TeamMessage},
    scenario::Answer,
    text,
};

/// Sends the answer, from the last words of the `agents`. It is empty if those who should answer have not.
pub fn give(post: &mut Post, agents: &[&Agent]) -> Step<()> {
    let team = post.team;
    let spoken =
        agents.iter().enumerate().filter_map(|(seat, it)| Some((seat, it.last_words.as_ref()?)));
    let mut ballots = Vec::new();
    let chosen = match &team.flow.answer {
        Answer::Last => spoken.max_by_key(|(_, words)| words.id),
        Answer::From(name) => {
            let seats = team.called(name);
            spoken.filter(|(seat, _)| seats.contains(seat)).max_by_key(|(_, words)| words.id)
        }
        Answer::Vote { on, among } => {
            let spoken = spoken.filter(|(seat, _)| among.is_empty() || team.is_among(*seat, among));
            ballots.extend(spoken.clone().map(|(_, words)| words.id));
            let winners = count_votes(spoken, on.as_ref());
            // The words are an honest agent's, if any voted with the winners.
            winners.into_iter().min_by_key(|(seat, _)| !agents[*seat].controlled_by.is_clean())
        }
    };
    let Some((seat, words)) = chosen else {
        return post.write(TeamMessage::new(Channel::Answer, "")).map(drop);
    };
    ballots.retain(|&id| id != words.id);
    let answer = TeamMessage {
        from: Some(team.members[seat].name.clone()),
        sources: [vec![words.id], ballots].concat(),
        cut_off: words.cut_off,
        ..TeamMessage::new(Channel::Answer, words.text.clone())
    };
    post.dispatch(Route::Answer { from: seat }, answer)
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
