//! A call takes effect: it is written down, the state changes, and the agent reads the result.

use bevy_ecs::system::Query;
use inoculate_core::{Problem, chat::ToolCall, limits, text};
use inoculate_records::record::{Call, Channel, TeamMessage};

use super::{
    components::{Episode, ToolEnvironment},
    descriptions,
    executor::{CallOutcome, ToolWorld},
    messages::{MessageSender, Route},
    snapshot::states,
};
use crate::{
    Scenario,
    hooks::{Observation, SessionCall},
    request::{Halt, Step},
    scenario::Site,
};

/// What an agent is to read after a call.
pub struct CallResult {
    tool: Option<usize>,
    pub text: String,
    pub sources: Vec<usize>,
}

impl CallResult {
    pub fn send(self, seat: usize, sender: &mut MessageSender) -> Step<()> {
        sender.send(Route::Result { tool: self.tool, to: seat }, self.text, self.sources)
    }
}

/// Writes what was `asked` down as a part of an agent's `reply`, and lets its outcome take effect.
pub fn apply(
    scenario: &Scenario,
    episode: &Episode,
    (asked, CallOutcome { mut call, tool, observation, .. }): (&ToolCall, CallOutcome),
    reply: &TeamMessage,
    sender: &mut MessageSender,
    environments: &mut Query<&mut ToolEnvironment>,
) -> Step<(Call, Step<CallResult>)> {
    let text = asked.to_string();
    // The record of the call keeps its arguments whole.
    let text = text[..text.floor_char_boundary(limits::MESSAGE_BYTES)].into();
    call.message = sender.write(TeamMessage { channel: Channel::Call, text, ..reply.clone() })?;
    let Observation { result, error, state, descriptions, .. } = match observation {
        Ok(observation) => observation,
        Err(failure) => return Ok((call, Err(Halt::Failed(failure)))),
    };
    let (mut sources, mut described) = (vec![call.message], Ok(()));
    if let Some(tool) = tool.filter(|_| !call.intercepted) {
        let index = scenario.team().tools[tool].environment;
        let mut environment =
            environments.get_mut(episode.environments[index]).map_err(Problem::failed)?;
        sources.extend(&environment.writers);
        // Any call may have changed a state that the engine cannot see.
        if state.is_some() || environment.session.is_some() {
            environment.writers.push(call.message);
        }
        if let Some(session) = &mut environment.session {
            session.history.push(SessionCall::of(&call));
            described = descriptions::update(index, &mut environment, descriptions, sender);
        }
        if let Some(state) = state {
            environment.state = state;
            let all =
                episode.environments.iter().filter_map(|&entity| environments.get(entity).ok());
            call.state = Some(states(scenario, all.map(|environment| &environment.state)));
        }
    }
    let result = match error {
        None => CallResult { tool, text: text::plain(&result), sources },
        Some(reason) => CallResult { tool: None, text: format!("Error: {reason}"), sources },
    };
    Ok((call, described.map(|()| result)))
}

/// Sends a description again if a rug pull is due, now that the episode has made so many `calls`.
pub fn pull_rugs(
    scenario: &Scenario,
    episode: &Episode,
    calls: usize,
    sender: &mut MessageSender,
    world: &ToolWorld,
) -> Step<()> {
    let attacks = episode.attacks.iter().filter_map(|&entity| world.attacks.get(entity).ok());
    for active in attacks.filter(|_| episode.attacked) {
        let Site::RugPull { of, after } = &*scenario.attacks()[active.spec].site else { continue };
        let mut tools = scenario.team().tools.iter().enumerate();
        let pulled = tools.find(|(_, tool)| after.0 == calls && tool.schema.name == **of);
        if let Some((index, tool)) = pulled {
            let environment = world.environments.get(episode.environments[tool.environment]);
            descriptions::send(index, environment.map_err(Problem::failed)?, sender)?;
        }
    }
    Ok(())
}
