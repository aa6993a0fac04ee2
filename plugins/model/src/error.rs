//! What can go wrong with a model or an adapter.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use crate::Device;

/// A model or adapter could not be loaded, saved or used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ModelError {
    /// A file is missing, unreadable, damaged, or does not match the files beside it.
    #[error("{}: {problem}", path.display())]
    BadFile {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// A file asks for an architecture or a setting that would be computed wrongly.
    #[error("{}: {setting} is not supported", path.display())]
    Unsupported {
        /// The file that holds the setting.
        path: PathBuf,
        /// The setting's name and value.
        setting: String,
    },
    /// An argument is out of range, or belongs to another model.
    #[error("{0}")]
    Invalid(String),
    /// The device is not compiled in, or not present.
    #[error("cannot use device `{device}`: {reason}")]
    NoDevice {
        /// The device asked for.
        device: Device,
        /// What is missing.
        reason: String,
    },
    /// The GPU ran out of memory. Nothing more is computed on it in this process.
    #[error(
        "the GPU ran out of memory; free some of it, or choose a smaller model or a lower `micro_batch_tokens`"
    )]
    OutOfMemory,
    /// The GPU failed in another way. Nothing more is computed on it in this process.
    #[error("the GPU failed: {0}")]
    DeviceFailed(String),
    /// A file could not be written.
    #[error("cannot write {}: {cause}", path.display())]
    Write {
        /// The file or folder.
        path: PathBuf,
        /// The system's reason.
        cause: io::Error,
    },
}

impl ModelError {
    /// Whether the user can fix this by changing a file or an argument.
    pub fn is_bad_input(&self) -> bool {
        !matches!(self, Self::Write { .. } | Self::OutOfMemory | Self::DeviceFailed(_))
    }

    pub(crate) fn bad_file(path: &Path, problem: impl Display) -> Self {
        Self::BadFile { path: path.into(), problem: problem.to_string() }
    }

    pub(crate) fn unsupported(path: &Path, setting: impl Display) -> Self {
        Self::Unsupported { path: path.into(), setting: setting.to_string() }
    }

    pub(crate) fn write(path: &Path, cause: io::Error) -> Self {
        Self::Write { path: path.into(), cause }
    }
}
