//! Keeps compiled CUDA kernels between processes.

use std::fs;

use cubecl::config::cache::CacheConfig;
use cubecl::config::{CubeClRuntimeConfig, RuntimeConfig};

/// CubeCL finds a cached kernel by its name and settings alone. So the folder is named for all else
/// that shapes it: the `target`, which is the GPU and the compiler, and this crate's source.
pub fn turn_on(target: &str) {
    let name = format!("{target}-{}", env!("SOURCE_HASH"));
    let Some(folder) = dirs::cache_dir().map(|all| all.join("inoculate/kernels").join(name)) else {
        return;
    };
    // CubeCL panics if it cannot write there.
    if fs::create_dir_all(&folder).and_then(|()| tempfile::tempfile_in(&folder)).is_err() {
        return;
    }
    let mut config = CubeClRuntimeConfig::default().override_from_env();
    config.compilation.cache = Some(CacheConfig::File(folder));
    // A program that has set CubeCL up itself keeps its settings.
    CubeClRuntimeConfig::storage().lock().get_or_insert(config.into());
}
