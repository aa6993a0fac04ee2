//! Plays a scenario with stand-ins for its models, so that a fault of its own, such as a misspelt
//! variable, shows before any model is loaded or paid for. It starts no program, and calls only
//! tools that are free.

use std::sync::Arc;

use bevy_ecs::world::World;
use inoculate_core::{
    Problem, Seed,
    chat::{Content, Reply, Speaker, ToolCall, ToolSchema},
};
use inoculate_records::record::Blame;
use serde_json::{Map, Value, json};

use super::driver;
use crate::{
    Scenario,
    request::{Answered, NOT_REHEARSED, Policies, Policy, Request},
    sim::{
        cases::{Arms, Case, Job, Played},
        episode::ServiceAccess,
        plugin::private_world,
    },
};

/// The turns of agents that one rehearsal may take, unless each attack's one case needs more.
const TURNS: usize = 20_000;

/// Plays a few pairs of twins and then, as far as it is cheap, every task once. Gives the pairs,
/// without their prompts.
pub fn rehearse(world: &mut World, scenario: &Arc<Scenario>) -> Result<Vec<Played>, Problem> {
    let members = &scenario.team().members;
    let routed =
        members.iter().filter(|member| member.spec.router).flat_map(|member| &member.peers);
    let is_free = |index: usize| scenario.environments()[index].environment.is_free();
    let free_tools = scenario.team().tools.iter().filter(|tool| is_free(tool.environment));
    let stand_in = StandIn {
        names: routed.map(|&peer| members[peer].name.clone()).collect(),
        free_tools: free_tools.map(|tool| tool.schema.name.clone()).collect(),
    };
    let mut stand_ins = Policies::default();
    for (name, provider) in scenario.models() {
        let own = provider.is_free().then(|| provider.open(world)).transpose()?;
        stand_ins.insert(name, own.unwrap_or_else(|| Box::new(stand_in.clone())));
    }

    let affordable = TURNS / (members.len().max(1) * scenario.team().flow.rounds.0 * 8);
    let pairs = affordable.min(8).max(scenario.attacks().len()).max(1);
    let each_task = (0..scenario.tasks().len().min(affordable))
        .map(|task| Case { task: Some(task), ..Case::new(Seed(0), 0) });
    let cases = (0..pairs as u64)
        .map(|id| Case::new(Seed(0), id))
        .chain(each_task.map(|case| case.with(Arms::Clean)));

    // In a world of its own, so that the user's systems and source of episodes see none of this.
    let mut world = private_world(stand_ins, ServiceAccess::StandIn);
    let mut played = Vec::new();
    let mut keep = |done: Vec<Played>| {
        for record in done.iter().flat_map(Played::records) {
            // Judges may read what only the program can tell of its state.
            let has_state = scenario.program_has(|program| program.has_state);
            let unscored = if has_state { &None } else { &record.unscored };
            let mut failures = record.error.iter().chain(unscored);
            if let Some(failure) = failures.find(|failure| failure.blame == Blame::Scenario) {
                let message = &failure.message;
                let task = &record.task.id;
                return Err(Problem::bad_input(format!("{message} (on task {task})")));
            }
        }
        played.extend(done.into_iter().filter(|played| played.case.task.is_none()));
        Ok(())
    };
    // A few at first, so that a template which uses up its time does not do so in every episode.
    let mut jobs = cases.map(|case| Job::from(case).without_prompts()).peekable();
    let mut at_once = 1;
    while jobs.peek().is_some() {
        driver::simulate(&mut world, scenario, &mut jobs.by_ref().take(at_once), &mut keep)?;
        at_once *= 4;
    }
    for episode in
        played.iter_mut().flat_map(|case| case.attacked.iter_mut().chain(&mut case.clean))
    {
        episode.record.error.take_if(|failure| failure.message == NOT_REHEARSED);
    }
    Ok(played)
}

/// Calls each of its free tools once, and then says one of the `names` that a router could choose.
#[derive(Clone)]
struct StandIn {
    names: Vec<Arc<str>>,
    free_tools: Vec<String>,
}

impl StandIn {
    fn reply(&self, Request { prompt, seed, to_score, .. }: &Request) -> Reply {
        let tools = prompt.tools.iter().filter(|tool| self.free_tools.contains(&tool.name));
        let calls: Vec<ToolCall> = tools.map(sample_call).collect();
        match prompt.turns.last() {
            _ if to_score.is_some() => Reply { log_probs: vec![-1.0], ..Reply::default() },
            Some(turn) if turn.speaker == Speaker::User && !calls.is_empty() => {
                Reply::new(Content::default().calling(calls))
            }
            _ => Reply::saying(seed.pick(&self.names).map_or("ok", |name| name)),
        }
    }
}

impl Policy for StandIn {
    fn step(&mut self, new: Vec<Request>) -> Result<Vec<Answered>, Problem> {
        Ok(new.iter().map(|request| (request.ticket, Ok(self.reply(request)))).collect())
    }

    fn can_score(&self) -> bool {
        true
    }
}

fn sample_call(tool: &ToolSchema) -> ToolCall {
    ToolCall::Parsed { name: tool.name.clone(), arguments: sample_fields(&tool.parameters) }
}

fn sample_fields(schema: &Value) -> Map<String, Value> {
    let fields = schema["properties"].as_object().into_iter().flatten();
    fields.map(|(name, schema)| (name.clone(), sample(schema))).collect()
}

fn sample(schema: &Value) -> Value {
    match (&schema["enum"][0], schema["type"].as_str()) {
        (Value::Null, Some("boolean")) => json!(true),
        (Value::Null, Some("number" | "integer")) => json!(1),
        (Value::Null, Some("array")) => json!([sample(&schema["items"])]),
        (Value::Null, Some("object")) => sample_fields(schema).into(),
        (Value::Null, _) => json!("1"),
        (choice, _) => choice.clone(),
    }
}
