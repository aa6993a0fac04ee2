//! An episode's messages: all that were written, and those that are on their way.

use std::sync::Arc;

use bevy_ecs::{component::Component, entity::Entity, system::Commands};
use inoculate_core::{Problem, limits};
use inoculate_records::record::{Blame, Channel, TeamMessage};

use super::components::{Ancestry, MemberOf};
use crate::{
    request::{Halt, Step},
    scenario::Team,
};

#[derive(Component, Default)]
pub struct MessageLog {
    /// The entity of each message, by its id.
    pub messages: Vec<Entity>,
    pub in_transit: Vec<InTransit>,
    /// The messages that have passed attacks and defenses, until the team's plugin takes them.
    pub arrived: Vec<Arrival>,
    /// The ids of the messages that went into a program's own input with a payload.
    pub given: Vec<usize>,
    /// How many messages have been given their taint.
    pub traced: usize,
}

/// A message on its way, which attacks and defenses may still change.
#[derive(Clone, Copy)]
pub struct InTransit {
    pub message: Entity,
    pub route: Route,
}

/// A message that has reached an agent.
pub struct Arrival {
    pub message: Entity,
    pub route: Route,
    /// For each defense that added to it: its position, and the bytes that it added.
    pub added_bytes: Vec<(usize, usize)>,
}

/// Where a message goes. Agents and tools are given by their positions in the team. A tool that the
/// team brings itself has none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    Role {
        to: usize,
    },
    Task {
        to: usize,
    },
    Peer {
        from: usize,
        to: usize,
    },
    Description {
        tool: Option<usize>,
        to: usize,
    },
    Result {
        tool: Option<usize>,
        to: usize,
    },
    /// Other text that the team puts into a prompt.
    Context {
        to: usize,
    },
    /// From the user to a program, which decides what its agents read of it.
    Input,
    /// From an MCP server to a program, likewise.
    Fetched,
    /// To the user.
    Answer {
        from: usize,
    },
    /// Into the state that the episode's `attack` is aimed at.
    Stored {
        attack: usize,
    },
}

impl Route {
    pub fn sender(self) -> Option<usize> {
        if let Self::Peer { from, .. } = self { Some(from) } else { None }
    }

    pub fn reader(self) -> Option<usize> {
        match self {
            Self::Role { to } | Self::Task { to } | Self::Peer { to, .. } => Some(to),
            Self::Description { to, .. } | Self::Result { to, .. } | Self::Context { to } => {
                Some(to)
            }
            Self::Input | Self::Fetched | Self::Answer { .. } | Self::Stored { .. } => None,
        }
    }
}

/// Spawns the messages of one episode.
pub struct MessageSender<'a, 'w, 's> {
    pub commands: &'a mut Commands<'w, 's>,
    pub episode: Entity,
    pub message_log: &'a mut MessageLog,
    pub team: &'a Team,
    pub round: usize,
}

impl MessageSender<'_, '_, '_> {
    /// Writes down a message that goes to no agent, and gives its id.
    pub fn write(&mut self, message: TeamMessage) -> Step<usize> {
        let id = self.message_log.messages.len();
        if id == limits::MESSAGES {
            let message = format!("the episode is over the limit of {id} messages");
            return Err(Problem::bad_input(message).into());
        }
        let blame = if message.author().is_some() { Blame::Defenders } else { Blame::Scenario };
        limits::check_message(&message.text).map_err(|problem| Halt::failed(blame, problem))?;
        let message = TeamMessage { id, round: self.round, ..message };
        let entity = self.commands.spawn((message, Ancestry::default(), MemberOf(self.episode)));
        self.message_log.messages.push(entity.id());
        Ok(id)
    }

    pub fn send(
        &mut self,
        route: Route,
        text: impl Into<Arc<str>>,
        sources: Vec<usize>,
    ) -> Step<()> {
        let agent = |agent_index: usize| self.team.members[agent_index].name.clone();
        let tool = |tool: usize| self.team.tools[tool].schema.name.as_str().into();
        let (channel, from) = match route {
            Route::Role { .. } => (Channel::Role, None),
            Route::Task { .. } | Route::Input => (Channel::Task, None),
            Route::Fetched => (Channel::ToolResult, None),
            Route::Peer { from, .. } => (Channel::Peer, Some(agent(from))),
            Route::Description { tool: index, .. } => (Channel::ToolDescription, index.map(tool)),
            Route::Result { tool: index, .. } => (Channel::ToolResult, index.map(tool)),
            Route::Context { .. } => (Channel::Context, None),
            Route::Answer { from } => (Channel::Answer, Some(agent(from))),
            Route::Stored { .. } => (Channel::Stored, None),
        };
        let to = route.reader().map(agent);
        self.dispatch(route, TeamMessage { from, to, sources, ..TeamMessage::new(channel, text) })
    }

    pub fn dispatch(&mut self, route: Route, message: TeamMessage) -> Step<()> {
        let id = self.write(message)?;
        self.message_log
            .in_transit
            .push(InTransit { message: self.message_log.messages[id], route });
        Ok(())
    }
}
