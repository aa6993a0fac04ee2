//! The simulation: many episodes in one world, moved on by one schedule.
//!
//! An episode owns its agents, environments, messages, attacks and requests, which are despawned with
//! it. Episodes never touch one another, and within one everything is ordered by agent and by
//! message, never by entity or query order. So an episode alone equals the same one in a batch.

mod cases;
mod declared;
mod deployed;
mod episode;
mod judge;
mod plugin;
mod program;
mod requests;
mod runner;
mod schedule;
mod tools;
mod transit;

pub use cases::{Arms, Case, Finished, Fork, Job, Override, Played, SearchQuery};
pub use deployed::Deployed;
pub use episode::{
    ActiveAttack, Agent, Concurrency, Episode, EpisodeFinished, EpisodeRecord, EpisodeStarted,
    MemberOf, MessageDelivered, ToolEnvironment,
};
pub use judge::judge_again;
pub use plugin::EnginePlugin;
pub use requests::Recording;
pub use runner::{EpisodeSource, Episodes, Simulation, Sink, play_all, rehearse, rollout};
pub use schedule::{Simulate, SimulationSystems};

pub use crate::request::{Exchange, Party};
