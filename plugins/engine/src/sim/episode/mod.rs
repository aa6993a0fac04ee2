//! A live episode: its components, its messages, and how it enters and leaves the world.

mod admit;
mod components;
mod events;
mod messages;
mod progress;
mod provenance;
mod retire;
mod rollout_state;
mod signature;
mod snapshot;
mod tool_session;

pub use admit::{TeamState, admit};
pub use components::{
    ActiveAttack, Agent, Ancestry, Episode, EpisodeRecord, MemberOf, SharedHistory, ToolEnvironment,
};
pub use events::{
    EpisodeFinished, EpisodeStarted, MessageDelivered, register_events, update_events,
};
pub use messages::{Arrival, MessageLog, MessageSender, Route};
pub use progress::{AgentTurn, Progress, Stage};
pub use provenance::provenance;
pub use retire::retire;
pub use rollout_state::{Concurrency, RolloutState, ServiceAccess};
pub use snapshot::{snapshot, states};
pub use tool_session::{SessionHandle, SessionStep};
