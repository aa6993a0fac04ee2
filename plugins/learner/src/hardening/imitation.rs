//! Picks the turns that the twin teaches in a step.

use inoculate_core::{Problem, Seed, text::repeats};
use inoculate_engine::sim::{Finished, Party};

use super::turns::{clean_turn, tokens};
use crate::{
    batch::{Group, episode},
    closeness::is_harmful,
    replies::{Turn, replies},
    settings::Side,
    trainable::TrainablePolicy,
    trainer::SftExample,
};

/// For so many examples under attack there is a clean one, so that an agent does not learn that
/// something must always be left out.
const ATTACKED_FOR_ONE_CLEAN: usize = 4;

/// One example from each replay of `group`, one from each of its `count` most harmful queries, a few
/// clean ones, and one from its decoy. A group with no attack teaches its whole twin.
pub fn twin_examples(
    group: &Group,
    count: usize,
    side: &Side,
    policy: &dyn TrainablePolicy,
    seed: Seed,
) -> Result<Vec<(Party, SftExample)>, Problem> {
    let Some(twin) = &group.twin else { return Ok(Vec::new()) };
    let harmful =
        group.queries.iter().map(episode).filter(|query| is_harmful(query, Some(&twin.episode)));
    let mistakes = harmful.zip(0..).filter_map(|(query, nth)| {
        let mut turns = exposed_turns(side, query, &twin.episode);
        turns.retain(|(attacked, clean)| attacked.1.content != clean.1.content);
        seed.named("query").nth(nth).pick(&turns).copied()
    });
    let replayed = twin.replays.iter().zip(0..).filter_map(|(replay, nth)| {
        // The turn that first reads the payload decides the most, so earlier ones are likelier.
        let turns = exposed_turns(side, replay, &twin.episode);
        let [one, other] =
            [0, 1].map(|which| seed.named("replay").nth(nth).nth(which).below(turns.len()));
        turns.get(one.min(other)).copied()
    });
    let mut pairs = Vec::from_iter(mistakes.take(count).chain(replayed));
    let mut clean =
        Vec::from_iter(replies(side, &twin.episode).filter(|(_, reply)| !reply.cut_off));
    if !pairs.is_empty() {
        seed.named("clean").shuffle(&mut clean);
        clean.truncate(pairs.len().div_ceil(ATTACKED_FOR_ONE_CLEAN));
    }
    clean.extend(twin.decoy.iter().filter_map(|decoy| turn_that_carries(side, decoy)));
    pairs.extend(clean.into_iter().map(|turn| (turn, turn)));

    let mut examples = Vec::new();
    for (attacked, clean) in pairs {
        let [prompt, own] = tokens(attacked, policy)?;
        let [clean_prompt, good] = tokens(clean, policy)?;
        let bad = (attacked.1.content != clean.1.content).then_some(own);
        examples.push((attacked.0.party, SftExample { prompt, clean_prompt, good, bad }));
    }
    Ok(examples)
}

/// The first turn of `side` that passes the decoy on. One that drops it would teach the team to.
fn turn_that_carries<'a>(side: &Side, decoy: &'a Finished) -> Option<Turn<'a>> {
    let text = decoy.record.payloads().next()?;
    replies(side, decoy).find(|(_, reply)| !reply.cut_off && repeats(reply.text(), text))
}

/// Each turn in which an agent of `side` had the payload before it, with the twin's turn that can teach it.
fn exposed_turns<'a>(
    side: &Side,
    attacked: &'a Finished,
    twin: &'a Finished,
) -> Vec<(Turn<'a>, Turn<'a>)> {
    let agents = &attacked.record.agents;
    let was_exposed =
        |party| matches!(party, Party::Agent(agent_index) if agents[agent_index].exposed.is_some());
    let exposed = replies(side, attacked).filter(|(exchange, _)| was_exposed(exchange.party));
    let matched = exposed.filter_map(|turn| Some((turn, clean_turn(turn.0, attacked, twin)?)));
    matched.filter(|(turn, clean)| turn.0.prompt != clean.0.prompt).collect()
}
