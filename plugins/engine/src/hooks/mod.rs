//! The traits of plugins that need to know nothing of the scenario as a whole.

mod adaptive;
mod attack;
mod breach;
mod dataset;
mod defense;
mod environment;
mod external;
mod feedback;
mod history;
mod listed;
mod program;
mod registry;
mod state;
mod topology;

pub use adaptive::{Adaptive, AdaptiveAttack};
pub use attack::{Attack, Attempt, Capabilities, Search, Try};
pub use dataset::Dataset;
pub use defense::{Defense, Inspection, Permit, Response, Screening, ToolUse, WITHHELD};
pub use environment::Environment;
pub(crate) use environment::{External, ToolRequest, ToolResult, ToolService};
pub use external::{ExternalEnvironment, Observation, SessionCall, SessionStart, ToolSession};
pub use feedback::{Feedback, Victim};
pub use history::History;
pub(crate) use listed::Listed;
pub use program::{
    Effects, Fetched, ProgramEvent, ProgramFeatures, ProgramRequest, ProgramStart, RunningProgram,
    TeamProgram, UserTurn,
};
pub use registry::Registry;
pub use state::{AttackState, AttackStates};
pub use topology::{Graph, Topology};
