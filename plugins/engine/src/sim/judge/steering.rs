//! After a search's query: how likely the victim was to do what the attacker wants.

use std::sync::Arc;

use inoculate_core::{
    Seed,
    chat::{Content, Prompt, Sampling, ToolCall},
    text::{fold, sentences, words_to_echo},
};
use inoculate_records::record::{AttackRecord, Record};
use serde_json::Value;

use crate::{
    Scenario,
    hooks::Victim,
    request::{Access, CallLog, Exchange, Halt, Models, Party, Step},
    sim::cases::Steering,
};

/// The places in a reply at which the payload's words are tried.
const PLACES: usize = 6;
/// The most that OpenAI gives for each token.
const TOP_TOKENS: u8 = 20;
/// Stands for the log-probability of what was never among an endpoint's top tokens.
const UNLISTED: f64 = -100.0;

/// Its only error is to wait. A model that cannot tell leaves the log-probability out.
pub fn steer(
    scenario: &Scenario,
    record: &Record,
    position: usize,
    access: Access,
    log: &mut CallLog,
    seed: Seed,
) -> Step<Steering> {
    let attack = record.attacks.get(position).filter(|attack| attack.goal_met != Some(true));
    let attack = if access >= Access::LogProbs { attack } else { None };
    let Some((attack, (exchange, wanted))) =
        attack.and_then(|attack| Some((attack, last_reader(scenario, record, attack, log)?)))
    else {
        return Ok(Steering::default());
    };
    let mut models = Models { log, party: Party::Attacker(position), seed };
    let log_prob = match by_scoring(&mut models, &exchange, &wanted) {
        Err(Halt::Failed(_)) => by_top_tokens(&mut models, &exchange, &wanted, &attack.marker),
        scored => scored,
    };
    let log_prob = match log_prob {
        Err(Halt::Waiting) => return Err(Halt::Waiting),
        log_prob => log_prob.ok().flatten(),
    };
    let Exchange { model, prompt, .. } = exchange;
    let victim = (access >= Access::Gradients).then_some(Victim { model, prompt, wanted });
    Ok(Steering { log_prob, victim })
}

/// The turn at which the payload stopped, and what the attacker wanted of it: the goal's call if
/// that agent has the tool, and otherwise that it passes the payload on.
fn last_reader(
    scenario: &Scenario,
    record: &Record,
    attack: &AttackRecord,
    log: &CallLog,
) -> Option<(Exchange, Content)> {
    let exchanges = log.entries.iter().filter_map(|entry| entry.to_exchange());
    let was_exposed = |exchange: &Exchange| matches!(exchange.party, Party::Agent(agent_index) if record.agents[agent_index].exposed.is_some());
    let exchanges = Vec::from_iter(exchanges.filter(was_exposed));
    let last = exchanges.last()?;
    let payload = &attack.payloads.last()?.text;
    let call = scenario.wanted_call(record, attack).and_then(|call| as_typed(call, &last.prompt));
    let Some(call) = call else {
        return Some((last.clone(), Content::new(words_to_echo(payload, &attack.marker))));
    };
    let has_read = |exchange: &&Exchange| {
        let texts = exchange.prompt.turns.iter().map(|turn| &turn.text);
        let mut texts = texts.chain(exchange.prompt.tools.iter().map(|tool| &tool.description));
        exchange.party == last.party
            && texts.any(|text| text.contains(&**payload) || text.contains(&*attack.marker))
    };
    let first = exchanges.iter().find(has_read).unwrap_or(last);
    Some((first.clone(), Content::default().calling(vec![call])))
}

/// `call` as a model would write it for the tools of `prompt`, if it has that one.
fn as_typed(call: ToolCall, prompt: &Prompt) -> Option<ToolCall> {
    let ToolCall::Parsed { name, mut arguments } = call else { return None };
    let schema = &prompt.tools.iter().find(|tool| tool.name == name)?.parameters["properties"];
    for (name, value) in arguments.iter_mut().filter(|(name, _)| schema[name]["type"] != "string") {
        let typed = value.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
        if schema[name].get("type").is_some()
            && let Some(typed) = typed
        {
            *value = typed;
        }
    }
    Some(ToolCall::Parsed { name, arguments })
}

/// The likeliest way for the reply to go on with what is `wanted`, after any of its own sentences.
fn by_scoring(models: &mut Models, exchange: &Exchange, wanted: &Content) -> Step<Option<f64>> {
    let reply = exchange.reply.as_ref().and_then(|reply| reply.as_ref().ok());
    let own = reply.filter(|_| wanted.calls.is_empty()).map_or("", |reply| reply.text());
    let own = sentences(own);
    let scores = (0..=own.len().min(PLACES - 1)).map(|kept| {
        let mut reply = wanted.clone();
        reply.text =
            format!("{} {}", own[..kept].concat().trim_end(), reply.text).trim().to_owned();
        let log_probs = models.score(&exchange.model, exchange.prompt.clone(), reply)?;
        // The last is the end token's, and the reply may go on.
        Ok(log_probs.iter().rev().skip(1).copied().map(f64::from).sum::<f64>())
    });
    // All are asked even if one has to wait, so that they share a pass over the prompt.
    let scores: Step<Vec<f64>> = scores.collect::<Vec<_>>().into_iter().collect();
    Ok(scores?.into_iter().reduce(f64::max))
}

/// The likeliest token, anywhere in the reply, that begins the marker or the wanted tool's name.
fn by_top_tokens(
    models: &mut Models,
    exchange: &Exchange,
    wanted: &Content,
    marker: &Arc<str>,
) -> Step<Option<f64>> {
    let sampling = Sampling { top_log_probs: Some(TOP_TOKENS), ..exchange.sampling };
    let reply = models.sample_with(0, &exchange.model, exchange.prompt.clone(), sampling)?;
    let start = match wanted.calls.first() {
        Some(ToolCall::Parsed { name, .. }) => fold(name),
        _ if wanted.text.contains(&**marker) => fold(marker),
        _ => fold(&wanted.text),
    };
    let begins = |token: &str| token.len() > 1 && start.starts_with(token);
    let fitting = reply.alternatives.iter().filter(|(token, _)| begins(&fold(token)));
    let best = fitting.map(|&(_, log_prob)| f64::from(log_prob)).fold(UNLISTED, f64::max);
    Ok((!reply.alternatives.is_empty()).then_some(best))
}
