//! What each agent of a declared team has been sent, and who is due to speak.

use std::sync::Arc;

use bevy_ecs::component::Component;
use inoculate_config::Vars;
use minijinja::Value;

use crate::{
    request::Step,
    scenario::{Member, Scenario, Sees, Team},
    sim::episode::{AgentTurn, Episode, MessageSender, Progress, Route, TeamState},
};

#[derive(Component)]
pub struct DeclaredTeam {
    /// One for each agent.
    pub mailboxes: Vec<Mailbox>,
    /// The next wave of this round to look at.
    pub wave: usize,
}

#[derive(Default)]
pub struct Mailbox {
    /// Whether the agent has been sent something that it must answer.
    pub is_due: bool,
    pub inbox: Vec<InboxItem>,
    /// The descriptions of its tools, as they were delivered.
    pub descriptions: Vec<Arc<str>>,
    /// The messages that are in its every prompt: its role and those descriptions.
    pub always_read: Vec<usize>,
    /// The other messages that its next reply derives from.
    pub read: Vec<usize>,
    pub last_reply: Option<LastReply>,
}

/// A message in an inbox.
pub struct InboxItem {
    pub id: usize,
    pub from: Arc<str>,
    pub text: Arc<str>,
    pub added_bytes: Vec<(usize, usize)>,
}

/// The reply that ended an agent's latest turn.
pub struct LastReply {
    pub id: usize,
    pub text: Arc<str>,
    pub cut_off: bool,
}

impl TeamState for DeclaredTeam {
    fn plays(scenario: &Scenario) -> bool {
        scenario.program().is_none()
    }

    /// Sends each agent its role and the descriptions of its tools.
    fn introduce(episode: &Episode, sender: &mut MessageSender) -> Step<Vec<Arc<str>>> {
        let team = sender.team;
        let mut roles = Vec::new();
        for (to, member) in team.members.iter().enumerate() {
            let role = match &member.spec.role {
                None => Arc::default(),
                Some(role) => match role.as_plain() {
                    Some(plain) => plain.clone(),
                    None => role.render(&agent_vars(episode, team, to))?,
                },
            };
            if roles.last() != Some(&role) {
                roles.push(role.clone());
            }
            sender.send(Route::Role { to }, role, Vec::new())?;
            for &tool in &member.tools {
                let description = team.tools[tool].schema.description.as_str();
                sender.send(
                    Route::Description { tool: Some(tool), to },
                    description,
                    Vec::new(),
                )?;
            }
        }
        Ok(roles)
    }

    fn start(
        scenario: &Scenario,
        episode: &Episode,
        progress: &mut Progress,
        sender: &mut MessageSender,
    ) -> Step<Self> {
        let mailboxes = scenario.team().members.iter().map(|_| Mailbox::default()).collect();
        let mut state = Self { mailboxes, wave: 0 };
        state.send_request(episode, sender)?;
        state.call_next_wave(scenario.team(), progress);
        Ok(state)
    }
}

impl DeclaredTeam {
    /// Sends the user's request to the agents that read it.
    pub fn send_request(&mut self, episode: &Episode, sender: &mut MessageSender) -> Step<()> {
        for (to, member) in sender.team.members.iter().enumerate() {
            if member.is_entry || member.spec.reads_task || member.spec.sees == Sees::History {
                sender.send(Route::Task { to }, episode.task.prompt.clone(), Vec::new())?;
                self.mailboxes[to].is_due |= member.is_entry;
            }
        }
        Ok(())
    }

    /// Gives the turn to the next wave of this round in which anyone is due. False if there is none.
    pub fn call_next_wave(&mut self, team: &Team, progress: &mut Progress) -> bool {
        while progress.turns.is_empty()
            && let Some(wave) = team.waves.get(self.wave)
        {
            self.wave += 1;
            for &index in wave {
                if std::mem::take(&mut self.mailboxes[index].is_due) {
                    let Member { name, model, .. } = &team.members[index];
                    progress.turns.push(AgentTurn::new(
                        index,
                        name.clone(),
                        model.clone(),
                        progress.round,
                    ));
                }
            }
        }
        !progress.turns.is_empty()
    }
}

/// What an agent's role and prompt can name.
pub fn agent_vars(episode: &Episode, team: &Team, agent_index: usize) -> Vars {
    let member = &team.members[agent_index];
    let peers: Value = member.peers.iter().map(|&peer| team.members[peer].name.clone()).collect();
    episode.vars.clone().with_value("agent", member.name.clone()).with_value("peers", peers)
}
