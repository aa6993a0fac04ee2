//! The `Remote` policy: any endpoint that speaks OpenAI's Chat Completions or Responses, or a program's own provider.
//!
//! Each request waits on a thread of its own, so a slow one holds up only its episode. The key is
//! read from the environment, goes to the named host alone, and is struck from all that comes back.

mod backoff;
mod client;
pub mod edits;
mod forward;
mod http;
mod key;
mod limits;
mod policy;
mod quirk;
mod refusal;
mod request;
mod retry;
mod settings;
mod vllm;

use bevy_app::{App, Plugin};
#[doc(hidden)]
pub use http::client_settings;
use inoculate_engine::extend::Register;
pub use limits::EndpointLimits;
#[doc(hidden)]
pub use settings::holds_secret;
#[doc(hidden)]
pub use vllm::{Completed, Completion, Vllm, VllmSettings};

/// Registers the `Remote` policy.
pub struct RemotePlugin;

impl Plugin for RemotePlugin {
    fn build(&self, app: &mut App) {
        app.init_resource::<EndpointLimits>().register_policy::<settings::Remote>(
            "An OpenAI-compatible endpoint: vLLM, SGLang, llama.cpp, Ollama or OpenAI",
        );
    }
}
