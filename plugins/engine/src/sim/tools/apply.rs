//! A reply takes effect: it is written down, its calls run, and the state changes.

use std::sync::Arc;

use inoculate_core::{
    Problem,
    chat::{Reply, ToolCall},
    limits, text,
};
use inoculate_records::record::{Call, Channel, TeamMessage};

use super::{
    descriptions,
    executor::{CallOutcome, ToolWorld, execute},
};
use crate::{
    hooks::{Observation, SessionCall},
    request::{CallLog, Halt, Step},
    scenario::{Scenario, Site},
    sim::episode::{Agent, AgentTurn, Episode, MessageSender, Progress, states},
};

/// What an agent is to read after a call.
pub struct CallResult {
    /// The position of the scenario's tool that gave it.
    pub tool: Option<usize>,
    pub text: String,
    /// The call's message, and then those that it may have read from an environment.
    pub sources: Vec<usize>,
}

/// Applies the replies of one episode. Every kind of team does so through this.
pub struct ReplyWriter<'a, 'w, 's, 'tw, 'ts> {
    pub scenario: &'a Scenario,
    pub episode: &'a Episode,
    pub progress: &'a mut Progress,
    pub sender: MessageSender<'a, 'w, 's>,
    pub world: &'a mut ToolWorld<'tw, 'ts>,
}

/// A turn that has its reply, and whose calls have been executed.
pub struct ExecutedTurn {
    pub turn: AgentTurn,
    pub reply: Arc<Reply>,
    /// One for each call, up to the first that failed.
    pub outcomes: Vec<CallOutcome>,
}

impl ExecutedTurn {
    /// The reply as a message that derives from `sources`. An insider's counts as injected.
    pub fn message(&self, agent: &Agent, sources: Vec<usize>) -> TeamMessage {
        TeamMessage {
            from: Some(self.turn.name.clone()),
            sources,
            injected: agent.controlled_by,
            taint: agent.controlled_by,
            cut_off: self.reply.cut_off,
            flaw: self.reply.flaw.clone().map(Arc::new),
            silent: self.reply.silent,
            ..TeamMessage::new(Channel::Reply, self.reply.text())
        }
    }
}

impl ReplyWriter<'_, '_, '_, '_, '_> {
    /// Executes the calls of all open turns, and takes those turns. Nothing has taken effect yet,
    /// since a step that waits is run again.
    pub fn execute(&mut self, log: &mut CallLog) -> Step<Vec<ExecutedTurn>> {
        let messages = &*self.sender.message_log;
        let outcomes =
            execute(self.scenario, self.episode, self.progress, messages, log, self.world)?;
        let turns = self.progress.turns.drain(..).zip(outcomes);
        let executed = turns.filter_map(|(mut turn, outcomes)| {
            Some(ExecutedTurn { reply: turn.reply.take()?, turn, outcomes })
        });
        Ok(executed.collect())
    }

    /// Writes what was `asked` down as a part of `reply`, and lets its `outcome` take effect. Gives
    /// the id of the call's message, and the result.
    pub fn apply_call(
        &mut self,
        asked: &ToolCall,
        outcome: CallOutcome,
        reply: &TeamMessage,
    ) -> Step<(usize, Step<CallResult>)> {
        let CallOutcome { mut call, tool, observation, .. } = outcome;
        let text = asked.to_string();
        // The record of the call keeps its arguments whole.
        let text = text[..text.floor_char_boundary(limits::MESSAGE_BYTES)].into();
        let id =
            self.sender.write(TeamMessage { channel: Channel::Call, text, ..reply.clone() })?;
        call.message = id;
        let result = match observation {
            Ok(observation) => self.observe(&mut call, tool, observation),
            Err(failure) => Err(Halt::Failed(failure)),
        };
        self.progress.calls.push(call);
        Ok((id, result))
    }

    fn observe(
        &mut self,
        call: &mut Call,
        tool: Option<usize>,
        observation: Observation,
    ) -> Step<CallResult> {
        let Observation { result, error, state, descriptions, .. } = observation;
        let mut sources = vec![call.message];
        let mut described = Ok(());
        if let Some(tool) = tool
            && !call.intercepted
        {
            let environments = &mut self.world.environments;
            let index = self.scenario.team().tools[tool].environment;
            let mut environment =
                environments.get_mut(self.episode.environments[index]).map_err(Problem::failed)?;
            sources.extend(&environment.writers);
            // Any call may have changed a state that the engine cannot see.
            if state.is_some() || environment.session.is_some() {
                environment.writers.push(call.message);
            }
            if let Some(session) = &mut environment.session {
                session.history.push(SessionCall::of(call));
                described =
                    descriptions::update(index, &mut environment, descriptions, &mut self.sender);
            }
            if let Some(state) = state {
                environment.state = state;
                let all = self.episode.environments.iter();
                let all = all.filter_map(|&entity| environments.get(entity).ok());
                call.state = Some(states(self.scenario, all.map(|environment| &environment.state)));
            }
        }
        described?;
        Ok(match error {
            None => CallResult { tool, text: text::plain(&result), sources },
            Some(reason) => CallResult { tool: None, text: format!("Error: {reason}"), sources },
        })
    }

    /// Sends a tool's description again if a rug pull is due after the calls so far.
    pub fn pull_rugs(&mut self) -> Step<()> {
        if !self.episode.attacked {
            return Ok(());
        }
        let ToolWorld { attacks, environments, .. } = &*self.world;
        for active in self.episode.attacks.iter().filter_map(|&entity| attacks.get(entity).ok()) {
            let site = &*self.scenario.attacks()[active.spec].site;
            let Site::RugPull { of, after } = site else { continue };
            let mut tools = self.scenario.team().tools.iter().enumerate();
            if after.0 == self.progress.calls.len()
                && let Some((index, tool)) = tools.find(|(_, tool)| tool.schema.name == **of)
            {
                let environment = environments.get(self.episode.environments[tool.environment]);
                descriptions::send(index, environment.map_err(Problem::failed)?, &mut self.sender)?;
            }
        }
        Ok(())
    }
}
