//! A scenario's `program`: a command that is started for each episode, and that calls the proxy.

mod command;
mod environment;
mod requests;
mod running;
mod settings;
mod worker;

pub use command::Command;
