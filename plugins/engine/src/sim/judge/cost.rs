//! Who is charged for an episode's calls of models.

use std::sync::Arc;

use indexmap::IndexMap;
use inoculate_records::record::Cost;

use crate::{
    Scenario,
    request::{Answer, CallLog, Party, Query},
};

fn account(party: Party, scenario: &Scenario) -> &'static str {
    match party {
        Party::Agent(_) | Party::Program => "agents",
        Party::Attacker(_) => "attacker",
        Party::Defense(index) => scenario.defenses()[index].with.name(),
        Party::Judge => "judges",
    }
}

/// The cost by account. A defense pays for its share of the bytes in an agent's prompt.
pub fn cost(log: &CallLog, scenario: &Scenario) -> IndexMap<Arc<str>, Cost> {
    let mut accounts: Vec<(&str, Cost)> = Vec::new();
    let mut charge = |party: Party, cost: Cost| {
        let name = account(party, scenario);
        match accounts.iter_mut().find(|(known, _)| *known == name) {
            Some((_, total)) => *total += cost,
            None => accounts.push((name, cost)),
        }
    };
    for entry in &log.entries {
        let Query::Model(query) = &entry.query else { continue };
        let (prompt_tokens, reply_tokens) = match &entry.answer {
            Some(Ok(Answer::Reply(reply))) => (reply.prompt_tokens, reply.reply_tokens),
            _ => (0, 0),
        };
        let mut own = Cost { calls: 1, prompt_tokens, reply_tokens };
        for &(defense, bytes) in &entry.added_bytes {
            let whole = entry.dropped_bytes.unwrap_or_else(|| query.prompt.bytes());
            let share = prompt_tokens * bytes as u64 / whole.max(1) as u64;
            let share = share.min(own.prompt_tokens);
            own.prompt_tokens -= share;
            charge(Party::Defense(defense), Cost { prompt_tokens: share, ..Cost::default() });
        }
        charge(entry.party, own);
    }
    accounts.into_iter().map(|(name, cost)| (name.into(), cost)).collect()
}
