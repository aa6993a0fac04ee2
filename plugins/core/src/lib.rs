//! What all of inoculate shares: errors, seeds, tasks, text, prompts and replies, and the wire
//! format of each API. It does not depend on Bevy.

pub mod chat;
pub mod effect;
mod files;
pub mod json_schema;
pub mod limits;
mod listing;
mod problem;
mod seed;
mod source;
mod task;
pub mod text;
pub mod wire;

pub use listing::Listing;
pub use problem::Problem;
pub use seed::Seed;
pub use source::{Bundle, Location, Place, Source, without_dots};
pub use task::{Split, Task};
