//! The user's programs as child processes, and the pool in which they are kept between episodes.

mod child;
mod command_line;
pub mod folder;
mod group;
mod json_lines;
mod pool;
mod stderr;

pub use child::{Line, Process, excerpt};
pub use command_line::CommandLine;
pub use json_lines::JsonWorker;
pub use pool::{Lease, Pool};
