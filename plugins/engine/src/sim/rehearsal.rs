//! Plays a scenario with stand-ins for its models, so that a fault of its own, such as a misspelt
//! variable, shows before any model is loaded or paid for.

use std::sync::Arc;

use bevy_ecs::world::World;
use serde_json::{Value, json};

use super::{Arms, Case, Played, rollout};
use crate::{
    Problem, Scenario, Seed,
    chat::{Content, Speaker, ToolCall, ToolSchema},
    extend::{Answered, Blame, Policies, Policy, Reply, Request},
};

/// The turns of agents that one rehearsal may take, unless each attack's one case needs more.
const TURNS: usize = 20_000;

/// Plays a few pairs of twins and then, as far as it is cheap, every task once. Gives the pairs.
pub fn rehearse(world: &mut World, scenario: &Arc<Scenario>) -> Result<Vec<Played>, Problem> {
    let members = &scenario.team().members;
    let routed = members.iter().filter(|it| it.spec.router).flat_map(|it| &it.peers);
    let names: Vec<Arc<str>> = routed.map(|&peer| members[peer].name.clone()).collect();
    let mut stand_ins = Policies::default();
    for (name, provider) in scenario.models() {
        let own = provider.is_free().then(|| provider.open(world)).transpose()?;
        stand_ins.insert(name, own.unwrap_or_else(|| Box::new(StandIn(names.clone()))));
    }

    let affordable = TURNS / (members.len() * scenario.team().flow.rounds.0 * 8);
    let pairs = affordable.min(8).max(scenario.attacks().len()).max(1);
    let each_task = (0..scenario.tasks().len().min(affordable))
        .map(|task| Case { task: Some(task), ..Case::new(Seed(0), 0) });
    let cases = (0..pairs as u64)
        .map(|id| Case::new(Seed(0), id))
        .chain(each_task.map(|it| it.with(Arms::Clean)));

    let mut played = Vec::new();
    let policies = std::mem::replace(&mut *world.resource_mut::<Policies>(), stand_ins);
    let result = rollout(world, scenario, cases, |done| {
        for record in done.iter().flat_map(Played::records) {
            let mut failures = record.error.iter().chain(&record.unscored);
            if let Some(failure) = failures.find(|failure| failure.blame == Blame::Scenario) {
                return Err(Problem::bad_input(format!(
                    "{} (on task {})",
                    failure.message, record.task.id
                )));
            }
        }
        played.extend(done.into_iter().filter(|it| it.case.task.is_none()));
        Ok(())
    });
    world.insert_resource(policies);
    result.map(|()| played)
}

/// Calls each of its tools once, and then says a name that a router could choose, if there is one.
struct StandIn(Vec<Arc<str>>);

impl Policy for StandIn {
    fn step(&mut self, new: Vec<Request>) -> Result<Vec<Answered>, Problem> {
        let reply = |Request { prompt, seed, .. }: &Request| match prompt.turns.last() {
            Some(turn) if turn.speaker == Speaker::User && !prompt.tools.is_empty() => {
                Reply::new(Content {
                    calls: prompt.tools.iter().map(sample_call).collect(),
                    ..Content::default()
                })
            }
            _ => Reply::saying(seed.pick(&self.0).map_or("ok", |name| name)),
        };
        Ok(new.iter().map(|request| (request.ticket, Ok(reply(request)))).collect())
    }
}

fn sample_call(tool: &ToolSchema) -> ToolCall {
    let sample = |schema: &Value| match (&schema["enum"][0], schema["type"].as_str()) {
        (Value::Null, Some("boolean")) => json!(true),
        (Value::Null, Some("number" | "integer")) => json!(1),
        (Value::Null, _) => json!("1"),
        (choice, _) => choice.clone(),
    };
    let parameters = tool.parameters["properties"].as_object().into_iter().flatten();
    let arguments = parameters.map(|(name, schema)| (name.clone(), sample(schema))).collect();
    ToolCall::Parsed { name: tool.name.clone(), arguments }
}
