//! The simulation: many episodes in one world, moved on by one schedule.
//!
//! An episode owns its agents, environments, messages, attacks and requests, which are despawned with
//! it. Episodes never touch one another, and within one everything is ordered by seat and by
//! message, never by entity or query order. So an episode alone equals the same one in a batch.

mod act;
mod admit;
mod answer;
mod call_text;
mod case;
mod clean_plays;
mod components;
mod cost;
mod deliver;
mod dense_score;
mod descriptions;
mod dispatch;
mod driver;
mod events;
mod evidence;
mod executor;
mod goal;
mod inject;
mod intercept;
mod job;
mod messages;
mod open_case;
mod parallel;
mod played;
mod plugin;
mod program;
mod progress;
mod propagate;
mod recording;
mod rehearsal;
mod rescore;
mod retire;
mod rollout;
mod schedule;
mod schemas;
mod scorer;
mod session;
mod sessions;
mod signature;
mod snapshot;
mod steering;
mod think;
mod tool_session;
mod tools;
mod unoffered;

pub use case::{Arms, Case};
pub use components::{ActiveAttack, Agent, Episode, EpisodeRecord, MemberOf, ToolEnvironment};
pub use driver::Concurrency;
pub use events::{EpisodeFinished, EpisodeStarted, MessageDelivered};
pub use job::{Fork, Job, Override, SearchQuery};
pub use played::{Finished, Played};
pub use plugin::EnginePlugin;
#[doc(hidden)]
pub use recording::Recording;
pub use rehearsal::rehearse;
#[doc(hidden)]
pub use rescore::judge_again;
pub use rollout::{EpisodeSource, Episodes, Simulation, Sink, play_all, rollout};
pub use schedule::{Simulate, SimulationSystems};

pub use crate::request::{Exchange, Party};
