//! Episodes whose team is a user's program.
//!
//! The program decides who speaks and runs its own tools, and the engine stands between it and the
//! models. Each request is taken apart into messages, which attacks and defenses treat like any others,
//! and is then put together again. A payload goes into those, or into the program's own input. A call
//! that must not reach the program is answered in its place, and is put back into its later requests. Requests
//! that wait at the same time are answered together.

mod agents;
mod conversation;
mod delta;
mod ending;
mod handed_on;
mod handle;
mod history;
mod inputs;
mod listen;
mod names;
mod quotes;
mod reading;
mod recorded;
mod respond;
mod run;

pub use agents::{Identity, suggested_name};
use bevy_app::{App, Plugin};
use bevy_ecs::schedule::IntoScheduleConfigs;

use super::{episode::admit, schedule::TeamSystems};

/// Plays the scenarios that have a `program`.
pub struct ProgramTeamPlugin;

impl Plugin for ProgramTeamPlugin {
    fn build(&self, app: &mut App) {
        TeamSystems::Admit.add(app, admit::<run::ProgramRun>);
        TeamSystems::Receive.add(app, respond::receive);
        TeamSystems::Prompt.add(app, respond::write_prompts);
        TeamSystems::Act.add(app, (respond::hand_over, listen::listen).chain());
    }
}
