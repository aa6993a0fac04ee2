//! Plays jobs to their end: in the user's world, on all cores, or as a rehearsal.

mod driver;
mod parallel;
mod rehearsal;
mod source;

pub use driver::Sink;
pub use rehearsal::rehearse;
pub use source::{EpisodeSource, Episodes, Simulation, play_all, rollout};
