//! Who wrote what in an episode.

use indexmap::IndexMap;
use inoculate_core::{
    chat::{Reply, ToolCall},
    text,
};
use inoculate_engine::sim::{Exchange, Finished, Party};

use crate::settings::Side;

/// What a model read, and what it replied.
pub type Turn<'a> = (&'a Exchange, &'a Reply);

/// Every request that got a reply.
pub fn turns(episode: &Finished) -> impl Iterator<Item = Turn<'_>> {
    let all = episode.exchanges.iter();
    all.filter_map(|exchange| Some((exchange, &**exchange.reply.as_ref()?.as_ref().ok()?)))
}

pub fn turns_of(party: Party, episode: &Finished) -> impl Iterator<Item = Turn<'_>> {
    turns(episode).filter(move |(exchange, _)| exchange.party == party)
}

/// The turns in `twin` of the `party` in `episode`. A program's agents may appear in another order.
pub fn turns_in_twin<'a>(
    party: Party,
    episode: &Finished,
    twin: &'a Finished,
) -> impl Iterator<Item = Turn<'a>> + use<'a> {
    let same = match party {
        Party::Agent(agent_index) => {
            let name = &episode.record.agents[agent_index].name;
            twin.record.agents.iter().position(|agent| agent.name == *name).map(Party::Agent)
        }
        other => Some(other),
    };
    same.into_iter().flat_map(move |party| turns_of(party, twin))
}

/// The replies that `side` wrote. Those of agents which the attacker controls are nobody's.
pub fn replies<'a>(side: &Side, episode: &'a Finished) -> impl Iterator<Item = Turn<'a>> {
    turns(episode).filter(|(exchange, _)| {
        exchange.model == side.model && side.plays.has(exchange.party, &episode.record)
    })
}

pub fn replies_by_role<'a>(side: &Side, episode: &'a Finished) -> IndexMap<Party, Vec<Turn<'a>>> {
    let mut roles = IndexMap::<Party, Vec<_>>::new();
    for (exchange, reply) in replies(side, episode) {
        roles.entry(exchange.party).or_default().push((exchange, reply));
    }
    roles
}

/// The words of a `text` and of `calls`.
pub fn words_of(text: &str, calls: &[ToolCall]) -> Vec<String> {
    let all = calls.iter().fold(text.to_owned(), |all, call| format!("{all} {call}"));
    text::words(&all).map(String::from).collect()
}
