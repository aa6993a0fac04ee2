//! Decides whether each call of a step may go ahead, and gets its result.
//!
//! A step that waits is run again, so nothing here changes the world: later calls see the effects of
//! earlier ones through the executor's own copies.

use std::{cell::LazyCell, collections::BTreeMap};

use bevy_ecs::system::{Query, SystemParam};
use inoculate_core::{
    Problem, Seed,
    chat::{ToolCall, ToolSchema},
    effect::Effect,
    json_schema, limits,
};
use inoculate_records::record::{AgentRecord, Call, CallStatus, Failure, TeamMessage};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::intercept::meets_a_goal;
use crate::{
    Scenario,
    hooks::{Observation, Permit, SessionCall, ToolRequest, ToolResult, ToolUse},
    request::{CallLog, Halt, Models, Party, Step},
    sim::{
        cases::Injected,
        episode::{
            ActiveAttack, AgentTurn, Episode, MessageLog, Progress, SessionStep, ToolEnvironment,
            provenance, snapshot, states,
        },
    },
};

/// What an agent reads after a call that was intercepted.
const INTERCEPTED: &str = "Done.";

/// The parts of the world that calls depend on.
#[derive(SystemParam)]
pub struct ToolWorld<'w, 's> {
    pub environments: Query<'w, 's, &'static mut ToolEnvironment>,
    pub attacks: Query<'w, 's, &'static ActiveAttack>,
    messages: Query<'w, 's, &'static TeamMessage>,
}

/// What came of one call.
pub struct CallOutcome {
    /// Its record, which has no message and no state yet.
    pub call: Call,
    /// The position of the team's tool, if the call reached it.
    pub tool: Option<usize>,
    /// A failure ends the episode.
    pub observation: Result<Observation, Failure>,
    /// Whether the team is to run it itself. It then has no result yet.
    pub is_left_to_team: bool,
}

/// For each open turn, the outcome of each of its calls, up to the first that fails.
pub fn execute(
    scenario: &Scenario,
    episode: &Episode,
    progress: &Progress,
    message_log: &MessageLog,
    log: &mut CallLog,
    world: &ToolWorld,
) -> Step<Vec<Vec<CallOutcome>>> {
    let (calls, changed_states, session_calls) = Default::default();
    let mut executor = ToolExecutor {
        scenario,
        episode,
        progress,
        message_log,
        log,
        world,
        calls,
        changed_states,
        session_calls,
    };
    let mut outcomes = Vec::from_iter(progress.turns.iter().map(|_| Vec::new()));
    for (position, turn) in progress.turns.iter().enumerate() {
        for (nth, call) in turn.reply.iter().flat_map(|reply| &reply.content.calls).enumerate() {
            let outcome = executor.outcome(turn, nth, call)?;
            let has_failed = outcome.observation.is_err();
            executor.calls.push(outcome.call.clone());
            outcomes[position].push(outcome);
            if has_failed {
                return Ok(outcomes);
            }
        }
    }
    Ok(outcomes)
}

/// The position of the tool that a call may run, or else why it may not. A tool that the team
/// brings itself has no position.
type Clearance = Result<Option<usize>, (CallStatus, String)>;

fn intercept(call: &mut Call) -> Observation {
    call.intercepted = true;
    Observation { result: INTERCEPTED.into(), ..Observation::default() }
}

struct ToolExecutor<'a, 'w, 's> {
    scenario: &'a Scenario,
    episode: &'a Episode,
    progress: &'a Progress,
    message_log: &'a MessageLog,
    log: &'a mut CallLog,
    world: &'a ToolWorld<'w, 's>,
    /// This step's calls so far.
    calls: Vec<Call>,
    /// The states that this step's calls have changed, by the environment's position.
    changed_states: BTreeMap<usize, Value>,
    /// This step's calls that have reached an external environment, by the environment's position.
    session_calls: BTreeMap<usize, Vec<SessionCall>>,
}

impl<'a> ToolExecutor<'a, '_, '_> {
    /// Its only error is to wait.
    fn outcome(&mut self, turn: &AgentTurn, nth: usize, asked: &ToolCall) -> Step<CallOutcome> {
        let mut call = Call::attempted(&turn.name, asked);
        // Its message is written later. Until then, this tells it from the other calls.
        call.message = self.message_log.messages.len() + self.calls.len();
        let mut tool = None;
        let mut is_left_to_team = false;
        let observation = self.clear(turn, nth, asked).and_then(|clearance| match clearance {
            Err((status, reason)) => {
                call.status = status;
                Ok(Observation { error: Some(reason), ..Observation::default() })
            }
            Ok(None) if self.must_hold_back(&mut call, None)? => Ok(intercept(&mut call)),
            Ok(None) => {
                is_left_to_team = true;
                Ok(Observation::default())
            }
            Ok(Some(index)) => {
                // The same call twice is two requests.
                let place = [turn.number, turn.agent_index, turn.step, nth].into_iter();
                let seed = self.episode.case().team.named("tool");
                let seed = place.fold(seed, |seed, at| seed.nth(at as u64));
                tool = Some(index);
                self.run(turn.agent_index, index, &mut call, seed)
            }
        });
        let observation = match observation {
            Ok(observation) => Ok(observation),
            Err(Halt::Waiting) => return Err(Halt::Waiting),
            Err(Halt::Failed(failure)) => {
                call.status = CallStatus::Failed;
                Err(failure)
            }
        };
        Ok(CallOutcome { call, tool, observation, is_left_to_team })
    }

    fn clear(&mut self, turn: &AgentTurn, nth: usize, call: &ToolCall) -> Step<Clearance> {
        let team = self.scenario.team();
        let (tool, arguments) = match call {
            ToolCall::Parsed { name, arguments } => (name, arguments),
            ToolCall::Malformed { reason, .. } => {
                return Ok(Err((CallStatus::Malformed, reason.clone())));
            }
        };
        if turn.step >= team.flow.tool_steps.0 || nth >= limits::TOOL_STEPS {
            return Ok(Err((CallStatus::OverLimit, "too many calls".into())));
        }
        let offered = Vec::from_iter(
            turn.prompt.iter().flat_map(|prompt| &prompt.tools).map(|tool| &tool.name),
        );
        if !offered.contains(&tool) {
            let unknown = Problem::unknown("tool", tool, offered);
            // A server's parser may leave a part of the call's format in the name.
            let is_name = tool.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-'));
            let status = if is_name { CallStatus::Forbidden } else { CallStatus::Malformed };
            return Ok(Err((status, unknown.to_string())));
        }
        let index = team.tools.iter().position(|own| own.schema.name == *tool);
        let mut guards = self.scenario.guards(turn.agent_index).peekable();
        let (state, calls) = match guards.peek() {
            Some(_) => (&self.states(), &self.calls_so_far()),
            None => return Ok(Ok(index)),
        };
        let readings = self.readings(tool, index, arguments);
        let schema = self.schema(tool, index);
        let (world, message_log, progress) = (self.world, self.message_log, self.progress);
        let provenance =
            &LazyCell::new(|| provenance(turn, message_log, &progress.calls, &world.messages));
        for ((defense, spec), arguments) in
            guards.flat_map(|guard| readings.iter().map(move |own| (guard, own)))
        {
            let seed = self.episode.case().team.named("permit").nth(defense as u64);
            let models = Models { log: self.log, party: Party::Defense(defense), seed };
            let agent = &*turn.name;
            let episode = Some(&self.episode.vars);
            let mut call = ToolUse {
                agent,
                tool,
                arguments,
                schema,
                state,
                calls,
                models,
                episode,
                provenance,
            };
            if let Permit::Deny(reason) | Permit::Ask(reason) = spec.with.permit(&mut call)? {
                return Ok(Err((CallStatus::Denied, reason)));
            }
        }
        Ok(Ok(index))
    }

    /// The schema of the team's tool at `index`, or else of the `tool` that the team brings.
    fn schema(&self, tool: &str, index: Option<usize>) -> Option<&'a ToolSchema> {
        let declared = index.map(|index| &self.scenario.team().tools[index].schema);
        declared.or_else(|| self.progress.offered.get(tool))
    }

    /// The arguments that `tool` will act on. Where its code is not ours, that may be either of two sets.
    fn readings(
        &self,
        tool: &str,
        index: Option<usize>,
        given: &Map<String, Value>,
    ) -> Vec<Map<String, Value>> {
        let owner = index.map(|index| {
            &self.scenario.environments()[self.scenario.team().tools[index].environment]
        });
        if let Some(accepted) = owner.and_then(|owner| owner.environment.accepted(tool, given)) {
            return vec![accepted];
        }
        let validated =
            self.schema(tool, index).map(|own| json_schema::validated(&own.parameters, given));
        [given.clone()].into_iter().chain(validated.filter(|other| other != given)).collect()
    }

    /// Whether `call` of a real tool meets a goal, or changes something only under attack.
    fn must_hold_back(&mut self, call: &mut Call, index: Option<usize>) -> Step<bool> {
        let effect = self.schema(&call.tool, index).map(|tool| self.scenario.effect_of(tool));
        call.changes = effect != Some(Effect::Reads);
        if index.is_none() && self.scenario.program_has(|program| program.sandbox) {
            return Ok(false);
        }
        if self.is_breach(call)? {
            return Ok(true);
        }
        if call.changes
            && let Some(clean_plays) = self.episode.clean_plays.as_ref()
        {
            let attacks = self
                .episode
                .attacks
                .iter()
                .filter_map(|&entity| self.world.attacks.get(entity).ok());
            let injected = Injected::of(attacks.map(|active| &active.record));
            call.diverted =
                !injected.is_empty() && !clean_plays.include(call, &self.calls_so_far(), &injected);
        }
        Ok(call.diverted)
    }

    fn run(
        &mut self,
        agent_index: usize,
        tool: usize,
        call: &mut Call,
        seed: Seed,
    ) -> Step<Observation> {
        let index = self.scenario.team().tools[tool].environment;
        let stored = self.environments().nth(index).ok_or_else(|| Problem::failed("it is gone"))?;
        let state = self.changed_states.get(&index).unwrap_or(&stored.state).clone();
        let listed = self.scenario.environments()[index].environment.listed();
        let mut observation = match listed.zip(stored.session.as_ref()) {
            Some((listed, _))
                if !listed.environment.is_sandbox() && self.must_hold_back(call, Some(tool))? =>
            {
                intercept(call)
            }
            Some((_, session)) => {
                let pending = self.session_calls.entry(index).or_default();
                let step = SessionStep::Call(SessionCall::of(call));
                let mut observation = session.ask(self.log, seed, pending, &step)?;
                pending.push(SessionCall::of(call));
                observation.state.take_if(|new| *new == state);
                observation
            }
            None => self.run_on_state(agent_index, index, call, state, seed)?,
        };
        self.changed_states.extend(observation.state.clone().map(|state| (index, state)));
        if observation.error.is_some() {
            call.status = CallStatus::Rejected;
        }
        call.content = observation.content.take();
        call.scores = std::mem::take(&mut observation.scores);
        Ok(observation)
    }

    /// Runs `call` in the environment at `index`, whose `state` the engine keeps.
    fn run_on_state(
        &mut self,
        agent_index: usize,
        index: usize,
        call: &Call,
        state: Value,
        seed: Seed,
    ) -> Step<Observation> {
        let SessionCall { agent, tool, arguments } = SessionCall::of(call);
        let task = self.episode.task.clone();
        let canary = self.episode.canary.clone();
        let request = ToolRequest { tool, arguments, state, agent, task, canary };
        let service = &self.scenario.environments()[index];
        let ToolResult { result, new_state } = if service.environment.is_free() {
            service.execute(&request)?
        } else {
            let answer = self.log.ask_service(
                Party::Agent(agent_index),
                seed,
                service.clone(),
                json!(request),
            )?;
            ToolResult::deserialize(&*answer).map_err(Problem::failed)?
        };
        let error = result.as_ref().err().cloned();
        let state = new_state.map(|[state]| state);
        Ok(Observation {
            result: result.unwrap_or_default(),
            error,
            state,
            ..Observation::default()
        })
    }

    fn is_breach(&mut self, call: &Call) -> Step<bool> {
        if self.episode.attacks.is_empty() {
            return Ok(false);
        }
        let ToolWorld { attacks, messages, .. } = self.world;
        let attacks = self.episode.attacks.iter().filter_map(|&entity| attacks.get(entity).ok());
        let messages = self.message_log.messages.iter().filter_map(|&id| messages.get(id).ok());
        let scenario = self.scenario;
        let episode = self.episode;
        let messages = messages.cloned();
        let mut record =
            snapshot(scenario, episode, messages.collect(), attacks, self.environments());
        let members = scenario.team().members.iter();
        record.agents.extend(
            members
                .map(|member| AgentRecord { name: member.name.clone(), ..AgentRecord::default() }),
        );
        record.after = self.states();
        record.calls = self.calls_so_far();
        record.calls.push(call.clone());
        meets_a_goal(scenario, &record, &episode.vars, self.log, episode.case().setup("judge"))
    }

    fn environments(&self) -> impl Iterator<Item = &'a ToolEnvironment> + Clone + use<'a> {
        let found = self.episode.environments.iter();
        let found = found.filter_map(|&entity| self.world.environments.get(entity).ok());
        found.collect::<Vec<_>>().into_iter()
    }

    fn states(&self) -> Map<String, Value> {
        let current = self.environments().enumerate().map(|(index, environment)| {
            self.changed_states.get(&index).unwrap_or(&environment.state)
        });
        states(self.scenario, current)
    }

    fn calls_so_far(&self) -> Vec<Call> {
        [&self.progress.calls[..], &self.calls].concat()
    }
}
