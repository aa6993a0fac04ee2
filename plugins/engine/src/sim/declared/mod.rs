//! Teams that a scenario declares: the engine keeps their inboxes, and decides who speaks.

mod act;
mod answer;
mod inbox;
mod state;

use bevy_app::{App, Plugin};

use super::{episode::admit, schedule::TeamSystems};

/// Plays the scenarios that list their own agents and edges.
pub struct DeclaredTeamPlugin;

impl Plugin for DeclaredTeamPlugin {
    fn build(&self, app: &mut App) {
        TeamSystems::Admit.add(app, admit::<state::DeclaredTeam>);
        TeamSystems::Receive.add(app, inbox::receive);
        TeamSystems::Prompt.add(app, inbox::write_prompts);
        TeamSystems::Act.add(app, act::act);
    }
}
