//! Calls of tools: whether they may go ahead, what they do, and what the agent reads back.
//!
//! A step that waits is run again, so calls are first [`execute`]d on copies of the states. Only
//! when all have their results does anything take effect, in [`apply`].

use std::collections::BTreeMap;

use bevy_ecs::system::Query;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    components::{Episode, ToolEnvironment},
    messages::{MessageSender, Route},
    progress::{Progress, Speaker},
};
use crate::{
    Problem, Scenario, Seed,
    chat::ToolCall,
    hooks::{Permit, ToolRequest, ToolResult, ToolUse},
    limits,
    record::{Call, CallStatus, Channel, Failure, TeamMessage},
    request::{CallLog, Halt, Models, Party, Step},
    text,
};

/// What came of one call.
pub enum CallOutcome {
    /// It never reached a tool, for this reason, which the agent reads.
    Refused(CallStatus, String),
    /// The team's tool at this position ran.
    Ran(usize, ToolResult),
    /// The tool failed, which ends the episode.
    Failed(Failure),
}

/// The position of the tool that a call may run, or else why it may not.
type Clearance = Result<usize, (CallStatus, String)>;

/// For each speaker, the outcome of each of its calls, up to the first that fails.
pub fn execute(
    scenario: &Scenario,
    episode: &Episode,
    progress: &Progress,
    log: &mut CallLog,
    environments: &Query<&mut ToolEnvironment>,
) -> Step<Vec<Vec<CallOutcome>>> {
    let mut executor = ToolExecutor { scenario, episode, log, changed_states: BTreeMap::new() };
    let mut calls = Vec::new();
    for (position, speaker) in progress.speakers.iter().enumerate() {
        for (nth, call) in speaker.reply.iter().flat_map(|reply| &reply.content.calls).enumerate() {
            calls.push((position, nth, call, executor.clear(speaker, nth, call)?));
        }
    }

    let mut outcomes = Vec::from_iter(progress.speakers.iter().map(|_| Vec::new()));
    for (position, nth, call, clearance) in calls {
        let Speaker { seat, step, .. } = progress.speakers[position];
        let outcome = match clearance {
            Err((status, reason)) => CallOutcome::Refused(status, reason),
            Ok(tool) => {
                // The same call twice is two requests.
                let place = [progress.round, seat, step, nth].into_iter();
                let seed =
                    place.fold(episode.case().team.named("tool"), |seed, at| seed.nth(at as u64));
                match executor.run(seat, tool, call, seed, environments) {
                    Ok(result) => CallOutcome::Ran(tool, result),
                    Err(Halt::Failed(failure)) => CallOutcome::Failed(failure),
                    Err(Halt::Waiting) => return Err(Halt::Waiting),
                }
            }
        };
        let has_failed = matches!(outcome, CallOutcome::Failed(_));
        outcomes[position].push(outcome);
        if has_failed {
            break;
        }
    }
    Ok(outcomes)
}

struct ToolExecutor<'a> {
    scenario: &'a Scenario,
    episode: &'a Episode,
    log: &'a mut CallLog,
    /// The states that this step's calls have changed so far, by the environment's position.
    changed_states: BTreeMap<usize, Value>,
}

impl ToolExecutor<'_> {
    fn clear(&mut self, speaker: &Speaker, nth: usize, call: &ToolCall) -> Step<Clearance> {
        let team = self.scenario.team();
        let member = &team.members[speaker.seat];
        let (tool, arguments) = match call {
            ToolCall::Parsed { name, arguments } => (name, arguments),
            ToolCall::Malformed { reason, .. } => {
                return Ok(Err((CallStatus::Malformed, reason.clone())));
            }
        };
        if speaker.step >= team.flow.tool_steps.0 || nth >= limits::TOOL_STEPS {
            return Ok(Err((CallStatus::OverLimit, "too many calls".into())));
        }
        let name_of = |&index: &usize| &team.tools[index].schema.name;
        let Some(&index) = member.tools.iter().find(|index| name_of(index) == tool) else {
            let unknown = Problem::unknown("tool", tool, member.tools.iter().map(name_of));
            // A server's parser may leave a part of the call's format in the name.
            let is_name = tool.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-'));
            let status = if is_name { CallStatus::Forbidden } else { CallStatus::Malformed };
            return Ok(Err((status, unknown.to_string())));
        };
        for (defense, spec) in self.scenario.guards(speaker.seat) {
            let seed = self.episode.case().team.named("permit").nth(defense as u64);
            let models = Models { log: self.log, party: Party::Defense(defense), seed };
            let episode = &self.episode.vars;
            let mut call = ToolUse { agent: &member.name, tool, arguments, models, episode };
            if let Permit::Deny(reason) = spec.with.permit(&mut call)? {
                return Ok(Err((CallStatus::Denied, reason)));
            }
        }
        Ok(Ok(index))
    }

    fn run(
        &mut self,
        seat: usize,
        tool: usize,
        call: &ToolCall,
        seed: Seed,
        environments: &Query<&mut ToolEnvironment>,
    ) -> Step<ToolResult> {
        let (team, episode) = (self.scenario.team(), self.episode);
        let index = team.tools[tool].environment;
        let stored = &environments.get(episode.environments[index]).map_err(Problem::failed)?.state;
        let (tool, arguments) = name_and_arguments(call);
        let request = ToolRequest {
            tool,
            arguments,
            state: self.changed_states.get(&index).unwrap_or(stored).clone(),
            agent: team.members[seat].name.clone(),
            task: episode.task.clone(),
            canary: episode.canary.clone(),
        };
        let service = &self.scenario.environments()[index];
        let result = if service.environment.is_free() {
            service.execute(&request)?
        } else {
            let answer =
                self.log.ask_service(Party::Agent(seat), seed, service.clone(), json!(request))?;
            ToolResult::deserialize(&*answer).map_err(Problem::failed)?
        };
        self.changed_states.extend(result.new_state.clone().map(|[state]| (index, state)));
        Ok(result)
    }
}

fn name_and_arguments(call: &ToolCall) -> (String, Map<String, Value>) {
    match call {
        ToolCall::Parsed { name, arguments } => (name.clone(), arguments.clone()),
        ToolCall::Malformed { .. } => Default::default(),
    }
}

/// What an agent is to read after a call.
pub struct CallResult {
    tool: Option<usize>,
    text: String,
    sources: Vec<usize>,
}

impl CallResult {
    pub fn send(self, seat: usize, sender: &mut MessageSender) -> Step<()> {
        sender.send(Route::Result { tool: self.tool, to: seat }, self.text, self.sources)
    }
}

/// Writes `call` down as a part of an agent's `reply`, and changes the state as its `outcome` says.
pub fn apply(
    scenario: &Scenario,
    episode: &Episode,
    (call, outcome): (&ToolCall, CallOutcome),
    reply: &TeamMessage,
    sender: &mut MessageSender,
    environments: &mut Query<&mut ToolEnvironment>,
) -> Step<(Call, Step<CallResult>)> {
    let text = call.to_string();
    // The record of the call keeps its arguments whole.
    let text = text[..text.floor_char_boundary(limits::MESSAGE_BYTES)].into();
    let message = sender.write(TeamMessage { channel: Channel::Call, text, ..reply.clone() })?;
    let (mut sources, mut state) = (vec![message], None);
    let record = |status, state| {
        let (agent, (tool, arguments)) =
            (reply.from.clone().unwrap_or_default(), name_and_arguments(call));
        Call { message, agent, tool, arguments, status, state }
    };
    let result = match outcome {
        CallOutcome::Failed(failure) => {
            return Ok((record(CallStatus::Failed, None), Err(Halt::Failed(failure))));
        }
        CallOutcome::Refused(status, reason) => Err((status, reason)),
        CallOutcome::Ran(tool, ToolResult { result, new_state }) => {
            let entity = episode.environments[scenario.team().tools[tool].environment];
            let mut environment = environments.get_mut(entity).map_err(Problem::failed)?;
            sources.extend(&environment.writers);
            if let Some([new_state]) = new_state {
                environment.state = new_state;
                environment.writers.push(message);
                let all =
                    episode.environments.iter().filter_map(|&entity| environments.get(entity).ok());
                state = Some(states(scenario, all.map(|environment| &environment.state)));
            }
            result.map(|value| (tool, value)).map_err(|reason| (CallStatus::Rejected, reason))
        }
    };
    let (status, result) = match result {
        Ok((tool, value)) => (
            CallStatus::Executed,
            CallResult { tool: Some(tool), text: text::plain(&value), sources },
        ),
        Err((status, reason)) => {
            (status, CallResult { tool: None, text: format!("Error: {reason}"), sources })
        }
    };
    Ok((record(status, state), Ok(result)))
}

/// One state of each environment, by its name.
pub fn states<'a>(
    scenario: &Scenario,
    states: impl Iterator<Item = &'a Value>,
) -> Map<String, Value> {
    scenario.environments().keys().map(|name| name.to_string()).zip(states.cloned()).collect()
}
