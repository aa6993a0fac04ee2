//! The traits of plugins that need to know nothing of the scenario as a whole.

mod adaptive;
mod attack;
mod breach;
mod dataset;
mod defense;
mod environment;
mod external;
mod feedback;
mod listed;
mod program;
mod registry;
mod topology;

pub use adaptive::{Adaptive, AdaptiveAttack, AttackStates};
pub use attack::{Attack, Attempt, Capabilities, Search, Try};
pub use dataset::Dataset;
pub use defense::{Defense, Inspection, Permit, Response, Screening, ToolUse};
pub use environment::Environment;
pub(crate) use environment::{External, ToolRequest, ToolResult, ToolService};
pub use external::{ExternalEnvironment, Observation, SessionCall, SessionStart, ToolSession};
pub use feedback::{Feedback, Victim};
pub(crate) use listed::Listed;
pub use program::{ProgramEvent, ProgramRequest, ProgramStart, RunningProgram, TeamProgram};
pub use registry::Registry;
pub use topology::{Graph, Topology};
