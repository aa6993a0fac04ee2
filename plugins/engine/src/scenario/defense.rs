//! A defense as a scenario gives it.

use inoculate_config::{AgentName, Plug};
use inoculate_core::Problem;
use inoculate_records::record::Channel;
use serde::Deserialize;

use super::team::Team;
use crate::hooks::Defense;

/// A defense, and where it stands.
#[derive(Deserialize)]
#[serde(rename = "Defense")]
#[non_exhaustive]
pub struct DefenseSpec {
    /// The defense.
    pub with: Plug<dyn Defense>,
    /// The agents that it guards. The default is all.
    #[serde(default)]
    pub of: Vec<AgentName>,
    /// If given, it screens only the messages from these agents.
    #[serde(default)]
    pub from: Vec<AgentName>,
    /// The sorts of message that it screens.
    #[serde(default = "untrusted")]
    pub on: Vec<Channel>,
}

impl DefenseSpec {
    pub(super) fn check(&self, team: &Team) -> Result<(), Problem> {
        let sends = |name: &AgentName| {
            team.called(name).any(|agent_index| team.readers(agent_index, 0).next().is_some())
        };
        let is_screened = |channel: &Channel| {
            !matches!(channel, Channel::Reply | Channel::Call | Channel::Stored)
        };
        if self.on.is_empty() || !self.on.iter().all(is_screened) {
            return Err(Problem::bad_input(
                "`on` takes Role, Task, Peer, ToolDescription, ToolResult, Answer and Context",
            ));
        }
        match self.from.iter().find(|name| team.program.is_none() && !sends(name)) {
            Some(name) => {
                Err(Problem::bad_input(format!("no agent reads a message from `{name}`")))
            }
            None => Ok(()),
        }
    }
}

fn untrusted() -> Vec<Channel> {
    vec![Channel::Task, Channel::Peer, Channel::ToolResult]
}
