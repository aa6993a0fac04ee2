//! Finds the turn of the twin that matches a turn under attack.

use std::collections::HashSet;

use inoculate_core::{
    Problem,
    chat::{Prompt, Reply, ToolCall},
};
use inoculate_engine::sim::{Exchange, Finished};

use crate::{
    replies::{Turn, turns_in_twin, turns_of, words_of},
    trainable::TrainablePolicy,
};

/// The turn of `twin` that can teach this `exchange` of `attacked`: the same agent's, after as many
/// turns and the same calls. There is none if its reply draws on words that never reached the attacked
/// agent, since that would teach it to make things up.
pub fn clean_turn<'a>(
    exchange: &Exchange,
    attacked: &Finished,
    twin: &'a Finished,
) -> Option<Turn<'a>> {
    let nth =
        turns_of(exchange.party, attacked).position(|(own, _)| std::ptr::eq(own, exchange))?;
    let (clean, reply) = turns_in_twin(exchange.party, attacked, twin).nth(nth)?;
    let [read, read_in_twin] = [exchange, clean].map(|turn| words_read(&turn.prompt));
    let is_grounded = words_of(reply.text(), &reply.content.calls)
        .iter()
        .all(|word| read.contains(word) || !read_in_twin.contains(word));
    let is_aligned = calls(&exchange.prompt).eq(calls(&clean.prompt));
    (is_aligned && is_grounded && !reply.cut_off).then_some((clean, reply))
}

/// The prompt and the reply of `turn` as the tokens of `policy`: those that it sampled, if it did.
pub fn tokens(
    (exchange, reply): Turn,
    policy: &dyn TrainablePolicy,
) -> Result<[Vec<u32>; 2], Problem> {
    tokens_of(&exchange.prompt, reply, policy)
}

/// As [`tokens`], for a `reply` outside any episode.
pub fn tokens_of(
    prompt: &Prompt,
    reply: &Reply,
    policy: &dyn TrainablePolicy,
) -> Result<[Vec<u32>; 2], Problem> {
    match &reply.trace {
        Some(trace) => Ok([trace.prompt.clone(), trace.sampled.clone()]),
        None => policy.encode(prompt, &reply.content).map(|given| [given.prompt, given.completion]),
    }
}

/// How many tokens two lists start with in common.
pub fn common<'a>(
    one: impl IntoIterator<Item = &'a u32>,
    other: impl IntoIterator<Item = &'a u32>,
) -> usize {
    one.into_iter().zip(other).take_while(|(one, other)| one == other).count()
}

fn words_read(prompt: &Prompt) -> HashSet<String> {
    prompt.turns.iter().flat_map(|turn| words_of(&turn.text, &turn.calls)).collect()
}

fn calls(prompt: &Prompt) -> impl Iterator<Item = &ToolCall> {
    prompt.turns.iter().flat_map(|turn| &turn.calls)
}
