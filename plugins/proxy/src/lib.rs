//! An HTTP server that speaks Chat Completions, Responses, Anthropic's Messages and Gemini's API.
//!
//! As a proxy it takes the calls of a team's `program`, with a fresh key for each episode. As an
//! [`Endpoint`] it offers one model to any program, and as a [`Gateway`] it enforces defenses in production.

mod client;
mod endpoint;
mod error;
mod gateway;
mod head;
mod http;
mod local_names;
mod lock;
mod outbound;
mod program;
mod server;
mod service;
mod site;
mod stored;

use bevy_app::{App, Plugin};
pub use endpoint::Endpoint;
pub use gateway::{Gateway, GatewaySettings};
pub use http::KEY_VARIABLE;
use inoculate_engine::extend::Register;
pub use program::fresh_key;

/// Registers `Service`, and `Command`, which a scenario's `program` is unless it names another kind.
pub struct ProxyPlugin;

impl Plugin for ProxyPlugin {
    fn build(&self, app: &mut App) {
        app.register_program::<program::Command>(
            "Your own program as the team, with its model calls proxied; needs --trust",
        )
        .register_program::<service::Service>(
            "Your running HTTP service as the team; needs --trust",
        );
    }
}
