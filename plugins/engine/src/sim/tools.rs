//! Calls of tools: whether they may go ahead, what they do, and what the agent reads back.

use bevy_ecs::system::Query;
use serde_json::{Map, Value};

use super::{
    Ledger, Party,
    entities::{Episode, Progress, Speaker, Toolbox},
    mail::{Post, Route},
};
use crate::{
    Problem, Scenario,
    chat::ToolCall,
    extend::{Models, Permit, Step, ToolUse},
    limits,
    record::{Call, CallStatus, Channel, TeamMessage},
    text,
};

/// The tool that a call may run, or else why not, in words for the agent.
pub type Clearance = Result<usize, (CallStatus, String)>;

/// For each speaker, the clearance of each of its calls.
pub fn clearances(
    scenario: &Scenario,
    episode: &Episode,
    progress: &Progress,
    ledger: &mut Ledger,
) -> Step<Vec<Vec<Clearance>>> {
    let mut of_speaker = |speaker: &Speaker| -> Step<Vec<Clearance>> {
        let calls = speaker.reply.iter().flat_map(|reply| &reply.content.calls).enumerate();
        calls.map(|(nth, call)| clear(scenario, episode, speaker, nth, call, ledger)).collect()
    };
    progress.speakers.iter().map(&mut of_speaker).collect()
}

fn clear(
    scenario: &Scenario,
    episode: &Episode,
    speaker: &Speaker,
    nth: usize,
    call: &ToolCall,
    ledger: &mut Ledger,
) -> Step<Clearance> {
    let (team, member) = (scenario.team(), &scenario.team().members[speaker.seat]);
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
        return Ok(Err((CallStatus::Forbidden, unknown.to_string())));
    };
    for (defense, spec) in scenario.guards(speaker.seat) {
        let seed = episode.case.team.named("permit").nth(defense as u64);
        let models = Models { ledger, party: Party::Defense(defense), seed };
        let mut call =
            ToolUse { agent: &member.name, tool, arguments, models, episode: &episode.vars };
        if let Permit::Deny(reason) = spec.with.permit(&mut call)? {
            return Ok(Err((CallStatus::Denied, reason)));
        }
    }
    Ok(Ok(index))
}

/// Where one episode's calls are executed.
pub struct Workshop<'a, 'p, 'w, 's, 'qw, 'qs, 't> {
    pub scenario: &'a Scenario,
    pub episode: &'a Episode,
    pub toolboxes: &'a mut Query<'qw, 'qs, &'t mut Toolbox>,
    pub post: &'a mut Post<'p, 'w, 's>,
}

impl Workshop<'_, '_, '_, '_, '_, '_, '_> {
    /// Writes down the call as a part of the agent's `reply`, and runs it if it is cleared. The
    /// result is sent only if the agent's turn `goes_on`.
    pub fn execute(
        &mut self,
        seat: usize,
        call: &ToolCall,
        clearance: Clearance,
        reply: &TeamMessage,
        goes_on: bool,
    ) -> Step<Call> {
        let (tool, arguments) = match call {
            ToolCall::Parsed { name, arguments } => (name.clone(), arguments.clone()),
            ToolCall::Malformed { .. } => Default::default(),
        };
        let message =
            TeamMessage { channel: Channel::Call, text: call.to_string().into(), ..reply.clone() };
        let (message, agent) =
            (self.post.write(message)?, self.post.team.members[seat].name.clone());
        let mut call =
            Call { message, agent, tool, arguments, status: CallStatus::Executed, state: None };

        let mut sources = vec![message];
        let result = match clearance {
            Ok(tool) => self.run(tool, &mut call, &mut sources)?.map(|result| (tool, result)),
            Err(refusal) => Err(refusal),
        };
        let (tool, text) = match result {
            Ok((tool, result)) => (Some(tool), text::plain(&result)),
            Err((status, reason)) => {
                call.status = status;
                (None, format!("Error: {reason}"))
            }
        };
        if goes_on {
            self.post.send(Route::Result { tool, to: seat }, text, sources)?;
        }
        Ok(call)
    }

    fn run(
        &mut self,
        tool: usize,
        call: &mut Call,
        sources: &mut Vec<usize>,
    ) -> Result<Result<Value, (CallStatus, String)>, Problem> {
        let index = self.scenario.team().tools[tool].environment;
        let mut toolbox =
            self.toolboxes.get_mut(self.episode.environments[index]).map_err(Problem::failed)?;
        let mut state = toolbox.state.clone();
        let vars = self.episode.vars.clone().with_value("agent", call.agent.clone());
        let result = self.scenario.environments()[index].call(
            &mut state,
            &call.tool,
            &call.arguments,
            &vars,
        )?;
        sources.extend(&toolbox.writers);
        if result.is_ok() && state != toolbox.state {
            toolbox.state = state;
            toolbox.writers.push(call.message);
            let all =
                self.episode.environments.iter().filter_map(|&it| self.toolboxes.get(it).ok());
            call.state = Some(states(self.scenario, all.map(|toolbox| &toolbox.state)));
        }
        Ok(result.map_err(|reason| (CallStatus::Rejected, reason)))
    }
}

/// One state of each environment, by its name.
pub fn states<'a>(
    scenario: &Scenario,
    states: impl Iterator<Item = &'a Value>,
) -> Map<String, Value> {
    scenario.environments().keys().map(|name| name.to_string()).zip(states.cloned()).collect()
}
