//! The engine of inoculate: scenarios, the episode schedule, records and metrics.
//!
//! It knows nothing of tensors, tokenizers, HTTP or the terminal. Start with [`scenario::Draft`] to
//! load a scenario, [`sim::rollout`] to play it, and [`extend`] to add to what it can name.

mod breach;
pub mod chat;
pub mod config;
mod disguise;
#[doc(hidden)]
pub mod effect;
mod encodings;
pub mod extend;
mod hooks;
pub mod limits;
mod listing;
pub mod metrics;
mod problem;
pub mod record;
mod request;
pub mod scenario;
mod seed;
pub mod sim;
mod source;
mod stock;
pub mod store;
mod task;
pub mod text;
#[doc(hidden)]
pub mod wire;

use bevy_app::{App, Plugin};
pub use breach::Breach;
pub use problem::Problem;
pub use scenario::Scenario;
pub use seed::Seed;
pub use stock::EditRole;
pub use task::{Split, Task};

/// The schedule, with the stock topologies, the `Store` environment and the `Scripted` policy.
pub struct EnginePlugin;

impl Plugin for EnginePlugin {
    fn build(&self, app: &mut App) {
        app.add_plugins((sim::SimulationPlugin, stock::StockPlugin));
    }
}
