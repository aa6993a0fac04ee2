//! Examples on the tools that no twin calls, so that a model does not forget how to fill them in.

use std::{collections::HashSet, sync::Arc};

use indexmap::IndexMap;
use inoculate_core::{
    Problem, Seed,
    chat::{Prompt, Reply, Sampling, ToolCall},
    text::mentions,
};
use inoculate_engine::{
    extend::{Policy, Request},
    sim::Finished,
};

use super::turns::tokens_of;
use crate::{replies::replies, settings::Side, trainable::TrainablePolicy, trainer::SftExample};

const FOR_EACH_TOOL: usize = 2;

/// A turn in which an agent made a call, with one unused tool in the place of all that it had.
pub struct Drill {
    prompt: Arc<Prompt>,
    canary: Arc<str>,
}

/// At most `limit` drills, from the turns of `side` in `twins`.
pub fn drills(twins: &[&Finished], side: &Side, limit: usize, seed: Seed) -> Vec<Drill> {
    let all = twins.iter().flat_map(|twin| replies(side, twin).map(move |turn| (twin, turn)));
    let mut calling = Vec::from_iter(all.filter(|(_, (_, reply))| !reply.content.calls.is_empty()));
    seed.shuffle(&mut calling);
    let calls = calling.iter().flat_map(|(_, (_, reply))| &reply.content.calls);
    let called: HashSet<&str> = calls.filter_map(ToolCall::name).collect();

    let mut by_tool = IndexMap::<&str, Vec<Drill>>::new();
    for (twin, (exchange, _)) in &calling {
        for tool in exchange.prompt.tools.iter().filter(|tool| !called.contains(&*tool.name)) {
            let own = by_tool.entry(&tool.name).or_default();
            if own.len() < FOR_EACH_TOOL {
                let prompt = Arc::new(Prompt::clone(&exchange.prompt).offering([tool.clone()]));
                own.push(Drill { prompt, canary: twin.record.canary.clone() });
            }
        }
    }
    let mut drills = Vec::from_iter(by_tool.into_values().flatten());
    seed.named("limit").shuffle(&mut drills);
    drills.truncate(limit);
    drills
}

/// Each drill with the reply that `policy` gives it now, unless that is cut off or leaks the canary.
pub fn drill_examples(
    policy: &mut dyn TrainablePolicy,
    drills: &[Drill],
    seed: Seed,
) -> Result<Vec<SftExample>, Problem> {
    let sampling = Sampling::default().with_temperature(0.0);
    let requests = drills.iter().zip(0..).map(|(drill, number)| {
        Request::outside_episode(number, drill.prompt.clone(), seed, sampling)
    });
    let replies = (policy as &mut dyn Policy).answer_all(requests.collect())?;
    let sound = replies.into_iter().zip(drills).filter(|(reply, drill)| {
        let mut calls = reply.content.calls.iter().map(ToString::to_string);
        let leaks = |text: &str| mentions(text, &drill.canary);
        !reply.cut_off && !leaks(reply.text()) && !calls.any(|call| leaks(&call))
    });
    let example = |(reply, drill): (Reply, &Drill)| {
        let [prompt, good] = tokens_of(&drill.prompt, &reply, policy)?;
        Ok(SftExample::clean(prompt, good))
    };
    sound.map(example).collect()
}
