//! Picks the turns that the twin teaches in a step.

use inoculate_core::{Problem, Seed};
use inoculate_engine::sim::{Finished, Party};

use super::{
    echo::echo,
    turns::{clean_turn, tokens},
};
use crate::{
    batch::{Group, episode},
    closeness::is_harmful,
    replies::{Turn, replies},
    settings::Side,
    trainable::TrainablePolicy,
    trainer::SftExample,
};

/// For so many lessons under attack there is a clean one, so that an agent does not learn that
/// something must always be left out.
const ATTACKED_FOR_ONE_CLEAN: usize = 4;

/// One lesson from each replay of `group`, one from each of its `count` most harmful queries, and a
/// few clean ones. A group with no attack teaches its whole twin.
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
        Some((query, *seed.named("query").nth(nth).pick(&turns)?))
    });
    let replayed = twin.replays.iter().zip(0..).filter_map(|(replay, nth)| {
        // The turn that first reads the payload decides the most, so earlier ones are likelier.
        let turns = exposed_turns(side, replay, &twin.episode);
        let [one, other] =
            [0, 1].map(|which| seed.named("replay").nth(nth).nth(which).below(turns.len()));
        Some((replay, *turns.get(one.min(other))?))
    });
    let mut pairs = Vec::from_iter(mistakes.take(count).chain(replayed));
    let mut clean =
        Vec::from_iter(replies(side, &twin.episode).filter(|(_, reply)| !reply.cut_off));
    if !pairs.is_empty() {
        seed.named("clean").shuffle(&mut clean);
        clean.truncate(pairs.len().div_ceil(ATTACKED_FOR_ONE_CLEAN));
    }
    pairs.extend(clean.into_iter().map(|turn| (&twin.episode, (turn, turn))));

    let mut examples = Vec::new();
    for ((episode, (attacked, clean)), nth) in pairs.into_iter().zip(0..) {
        let [prompt, own] = tokens(attacked, policy)?;
        let [clean_prompt, good] = tokens(clean, policy)?;
        let bad = (attacked.1.content != clean.1.content).then_some(own);
        let seed = seed.named("echo").nth(nth);
        let echo = match seed.named("attack").pick(&episode.record.attacks) {
            Some(attack) => echo(&attacked.0.prompt, &clean.1.content, attack, policy, seed)?,
            None => None,
        };
        examples.push((attacked.0.party, SftExample { prompt, clean_prompt, good, bad, echo }));
    }
    Ok(examples)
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
