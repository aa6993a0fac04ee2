//! The engine of inoculate: scenarios, the extension traits, and the simulation.
//!
//! It knows nothing of tensors, tokenizers, HTTP, the terminal or any stock plugin. Start with
//! [`scenario::Draft`] to load a scenario, [`sim::rollout`] to play it, and [`extend`] to add to
//! what it can name.

pub mod extend;
mod hooks;
mod request;
pub mod scenario;
pub mod sim;

pub use scenario::Scenario;
pub use sim::EnginePlugin;
