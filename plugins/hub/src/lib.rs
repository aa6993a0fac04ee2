//! Finds a model's files: in a folder, in the standard Hugging Face cache, or on the Hub.
//!
//! The cache has the layout and the locks of `huggingface_hub`, so a model that either of the two
//! has downloaded serves both. A model that is cached in full is used without the network.
//!
//! ```no_run
//! let model = inoculate_hub::locate("HuggingFaceTB/SmolLM2-135M-Instruct")?;
//! assert!(model.folder.join("config.json").is_file());
//! # Ok::<(), inoculate_hub::HubError>(())
//! ```
//!
//! # Why not the `hf-hub` crate?
//!
//! This client checks each file against its hash, resumes a broken download, and obeys
//! `HF_HUB_OFFLINE`. Neither `hf-hub` 0.5.0 nor 1.0.0 checks the hash of an HTTP download or reads
//! that variable. Also:
//!
//! - 0.5.0 does not read `HF_TOKEN` or `HF_HUB_CACHE`. Its blocking client keeps its locks outside
//!   the cache's `.locks` folder, and fails if another process holds one for five seconds.
//! - 1.0.0 starts a broken HTTP download again from its first byte, and always depends on `tokio`,
//!   `reqwest` and `hf-xet`.

mod blob;
mod cache;
mod client;
mod error;
mod id;
mod lock;
mod progress;
mod settings;
mod snapshot;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

pub use error::HubError;

use crate::{cache::Cache, id::ModelId, settings::Settings};

/// Where a model's files are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModelFiles {
    /// The folder that holds `config.json`, the tokenizer and the weights.
    pub folder: PathBuf,
    /// The commit that the files come from, unless the user named a folder.
    pub revision: Option<String>,
}

/// Finds the model `owner/name` or `owner/name@revision`, and downloads it if it is not cached.
///
/// The path of an existing folder is returned as it is. Downloads are announced on standard error.
pub fn locate(id_or_folder: &str) -> Result<ModelFiles, HubError> {
    if Path::new(id_or_folder).is_dir() {
        return Ok(ModelFiles { folder: id_or_folder.into(), revision: None });
    }
    let id = ModelId::parse(id_or_folder)?;
    locate_id(&id, &Settings::from_env()?)
}

/// The folder that holds the model's `config.json`, if that is at hand without the network.
pub fn cached_config(id_or_folder: &str) -> Option<PathBuf> {
    let in_cache = || {
        let id = ModelId::parse(id_or_folder).ok()?;
        let cache = Cache::new(&Settings::from_env().ok()?.cache, &id);
        Some(cache.snapshot(&cache.commit_of(&id.revision)?))
    };
    let has_config = |folder: &PathBuf| folder.join("config.json").is_file();
    Some(id_or_folder.into()).filter(has_config).or_else(|| in_cache().filter(has_config))
}

fn locate_id(id: &ModelId, settings: &Settings) -> Result<ModelFiles, HubError> {
    let cache = Cache::new(&settings.cache, id);
    let cached = cache.commit_of(&id.revision);
    let commit = match cached.filter(|commit| snapshot::is_complete(&cache.snapshot(commit))) {
        Some(commit) => commit,
        None if settings.offline => {
            return Err(HubError::Offline { model: id.to_string(), cache: settings.cache.clone() });
        }
        None => snapshot::download(settings, &cache, id)?,
    };
    Ok(ModelFiles { folder: cache.snapshot(&commit), revision: Some(commit) })
}
