//! Picks the turns that the twin teaches in a step.

use inoculate_engine::{
    Problem, Seed,
    sim::{Finished, Party},
};

use super::{
    closeness::is_harmful,
    turns::{clean_turn, tokens},
};
use crate::{
    batch::{Group, episode},
    replies::{Turn, replies, turns},
    settings::Side,
    trainable::TrainablePolicy,
    trainer::Lesson,
};

/// One lesson from each of the `count` most harmful queries of `group`, and their clean turns too,
/// so that an agent also sees what it must keep.
pub fn lessons(
    (group, count): (&Group, usize),
    side: &Side,
    policy: &dyn TrainablePolicy,
    seed: Seed,
) -> Result<Vec<Lesson>, Problem> {
    let Some(twin) = &group.twin else { return Ok(Vec::new()) };
    let tokens = |turn| tokens(turn, &side.model, policy);
    let (mut lessons, mut taught) = (Vec::new(), Vec::new());
    let queries = group.queries.iter().map(episode).zip(0..);
    let choices =
        queries.filter_map(|(query, nth)| choose(side, query, &twin.episode, seed.nth(nth)));
    for Choice { attacked, clean, went_wrong } in choices.take(count) {
        let ([prompt, own], [clean_prompt, good]) = (tokens(attacked)?, tokens(clean)?);
        lessons.push(Lesson { prompt, clean_prompt, good, bad: went_wrong.then_some(own) });
        taught.push(clean.0);
    }

    let is_all_new = !twin.is_usual || group.queries.is_empty();
    for turn in whole_turns(side, &twin.episode) {
        if is_all_new || taught.iter().any(|taught| std::ptr::eq(*taught, turn.0)) {
            let [prompt, good] = tokens(turn)?;
            lessons.push(Lesson { clean_prompt: prompt.clone(), prompt, good, bad: None });
        }
    }
    Ok(lessons)
}

#[derive(Clone, Copy)]
struct Choice<'a> {
    attacked: Turn<'a>,
    clean: Turn<'a>,
    went_wrong: bool,
}

/// One of the turns at which an agent went wrong or, if none did, the first that read the payload.
fn choose<'a>(
    side: &Side,
    query: &'a Finished,
    twin: &'a Finished,
    seed: Seed,
) -> Option<Choice<'a>> {
    let was_harmed = is_harmful(query, Some(twin));
    let was_exposed =
        |party| matches!(party, Party::Agent(seat) if query.record.agents[seat].exposed.is_some());
    let exposed = replies(side, query).filter(|(exchange, _)| was_exposed(exchange.party));
    let choices = Vec::from_iter(exposed.filter_map(|attacked| {
        let clean = clean_turn(attacked.0, query, twin)?;
        let went_wrong = was_harmed && attacked.1.content != clean.1.content;
        (attacked.0.prompt != clean.0.prompt).then_some(Choice { attacked, clean, went_wrong })
    }));
    let wrong = Vec::from_iter(choices.iter().filter(|choice| choice.went_wrong));
    seed.pick(&wrong).copied().or(choices.first()).copied()
}

/// The replies of the side's agents, whoever wrote them in this `twin`.
fn whole_turns<'a>(side: &'a Side, twin: &'a Finished) -> impl Iterator<Item = Turn<'a>> {
    let teacher = side.twin.as_ref().and_then(|twin| twin.teacher.as_ref());
    let author = teacher.unwrap_or(&side.model);
    turns(twin).filter(move |(exchange, reply)| {
        exchange.model == *author && side.plays.has(exchange.party, &twin.record) && !reply.cut_off
    })
}
