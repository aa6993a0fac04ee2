//! Scenarios: a team, its tasks, the attacks on it, and how all that is judged.

mod access;
mod decoys;
mod defense;
mod draft;
mod edits;
mod export;
mod images;
mod load;
mod manifest;
mod markers;
pub(crate) mod parts;
mod policies;
mod program;
mod site;
mod spec;
mod targets;
mod team;
pub(crate) mod training;
mod user;

pub use defense::DefenseSpec;
pub use draft::Draft;
pub use edits::Guarding;
pub use markers::Markers;
pub(crate) use markers::code_word;
pub use parts::{AttackSpec, Measure, Scenario};
pub(crate) use site::Target;
pub use site::{Placement, Site, Who};
pub use spec::{AgentSpec, Answer, Flow, Sees, Turns};
pub use team::{Member, Team};
