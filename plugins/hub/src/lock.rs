//! The lock on one file of the cache: the `flock` that `huggingface_hub` takes too.

use std::{
    fs::{File, TryLockError},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    process,
};

/// The system releases it when its file is closed, so a killed process leaves no stale lock.
pub(crate) struct Lock {
    /// `None` on a file system without locks, as on some clusters.
    file: Option<File>,
}

impl Lock {
    /// Calls `on_wait` first if another process holds the lock.
    pub fn take(path: &Path, on_wait: impl FnOnce()) -> io::Result<Self> {
        let file = File::options().append(true).create(true).open(path)?;
        // Users who share a cache must be able to open each other's locks. Only the owner can
        // allow that, so a failure is expected.
        #[cfg(unix)]
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o664)).ok();
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                on_wait();
                file.lock()?;
            }
            Err(TryLockError::Error(cause)) if cause.kind() == ErrorKind::Unsupported => {
                return Ok(Self { file: None });
            }
            Err(TryLockError::Error(cause)) => return Err(cause),
        }
        Ok(Self { file: Some(file) })
    }

    /// Where to write what will become `path`. Without a real lock, each process has its own draft.
    pub fn draft_of(&self, path: &Path) -> PathBuf {
        match self.file {
            Some(_) => path.with_extension("incomplete"),
            None => path.with_extension(format!("{}.incomplete", process::id())),
        }
    }
}
