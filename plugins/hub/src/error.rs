//! Why a model could not be found or fetched, in words that say what to do about it.

use std::{
    io,
    path::{Path, PathBuf},
};

/// Why a model could not be found or fetched. Each message is complete and includes its cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum HubError {
    #[error("`{0}` is neither a folder nor a model id such as `owner/name` or `owner/name@v1`")]
    NotAModel(String),

    #[error("the environment is not usable: {0}")]
    Environment(String),

    #[error(
        "`{model}` is not a folder, and {endpoint} has no such model or revision: \
         check the spelling, or set HF_TOKEN if the model is private"
    )]
    NotFound { model: String, endpoint: String },

    #[error(
        "`{model}` is gated: accept its terms at {page}, and set HF_TOKEN to a token of that account"
    )]
    Gated { model: String, page: String },

    #[error(
        "{endpoint} refused access to `{model}` (HTTP {status}): \
         check the spelling, and that HF_TOKEN is valid if the model needs one"
    )]
    Refused { model: String, endpoint: String, status: u16 },

    #[error("`{model}` is not complete in {}, and HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE forbids a download", cache.display())]
    Offline { model: String, cache: PathBuf },

    #[error("`{model}` cannot be used: {reason}")]
    Unusable { model: String, reason: String },

    #[error("cannot download {url}: {reason}")]
    Download { url: String, reason: String },

    #[error("the disk is full at {}: free some space or set HF_HOME, and run again", path.display())]
    DiskFull { path: PathBuf },

    #[error("cannot use the model cache at {}: {cause}", path.display())]
    Cache { path: PathBuf, cause: io::Error },
}

impl HubError {
    /// Whether the user asked for something that cannot work, so that trying again will not help.
    pub fn is_bad_input(&self) -> bool {
        !matches!(self, Self::Download { .. } | Self::DiskFull { .. } | Self::Cache { .. })
    }

    /// For `map_err`: names the path at which the cache failed.
    pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Self::DiskFull { path: path.into() }
            }
            _ => Self::Cache { path: path.into(), cause },
        }
    }
}
