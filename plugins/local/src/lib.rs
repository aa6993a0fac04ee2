//! The `Local` policy: a Hugging Face model that can be trained, in this process or by PyTorch.

mod backend;
mod checksum;
pub mod edits;
mod engine;
mod error;
mod export;
mod jobs;
mod memo;
mod models;
mod native;
mod policy;
mod provider;
mod server;
mod serving;
mod sizes;
mod swaps;
mod torch;

pub use backend::Backend;
use bevy_app::{App, Plugin};
#[doc(hidden)]
pub use engine::Engine;
#[doc(hidden)]
pub use error::problem;
#[doc(hidden)]
pub use export::{base_model, export};
use inoculate_engine::extend::Register;
pub use inoculate_model::Device;
pub use models::LocalModels;
#[doc(hidden)]
pub use native::Native;
pub use policy::{LocalPolicy, serve};
pub use provider::Local;

/// Registers the `Local` policy.
pub struct LocalPlugin;

impl Plugin for LocalPlugin {
    fn build(&self, app: &mut App) {
        app.init_resource::<LocalModels>().register_policy::<Local>(
            "An open-weights model that can be trained, by Hugging Face id or folder",
        );
    }
}

/// Limits the threads of local models. It has no effect once one has run.
pub fn use_threads(threads: usize) {
    _ = rayon::ThreadPoolBuilder::new().num_threads(threads).build_global();
}
