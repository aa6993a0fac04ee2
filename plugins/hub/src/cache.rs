//! One model's part of the standard cache.
//!
//! ```text
//! models--owner--name/blobs/<hash>                the content of a file
//! models--owner--name/snapshots/<commit>/<name>   a link to a blob
//! models--owner--name/refs/<revision>             the commit that a branch or tag stood at
//! .locks/models--owner--name/<hash>.lock          held while that blob is written
//! ```

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use crate::{
    HubError,
    id::{ModelId, is_sha1},
    lock::Lock,
};

/// The paths of one model in the cache, and the writes there that must be atomic.
pub(crate) struct Cache {
    folder: PathBuf,
    locks: PathBuf,
}

impl Cache {
    pub fn new(root: &Path, id: &ModelId) -> Self {
        let name = format!("models--{}", id.repository.replace('/', "--"));
        Self { folder: root.join(&name), locks: root.join(".locks").join(name) }
    }

    pub fn blob(&self, hash: &str) -> PathBuf {
        self.folder.join("blobs").join(hash)
    }

    pub fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    /// The commit that `revision` stood at when it was last downloaded.
    pub fn commit_of(&self, revision: &str) -> Option<String> {
        if is_sha1(revision) {
            return Some(revision.into());
        }
        let commit = fs::read_to_string(self.folder.join("refs").join(revision)).ok()?;
        Some(commit.trim().to_owned()).filter(|commit| is_sha1(commit))
    }

    /// Records the commit that `revision` stands at.
    pub fn set_commit(&self, revision: &str, commit: &str) -> Result<(), HubError> {
        if revision == commit {
            return Ok(());
        }
        let lock = self.lock("refs", || ())?;
        let draft = lock.draft_of(&self.blob("ref"));
        let path = self.folder.join("refs").join(revision);
        create_parent(&path)?;
        fs::write(&draft, commit)
            .and_then(|()| fs::rename(draft, &path))
            .map_err(HubError::at(&path))
    }

    /// Takes the lock `name`, and calls `on_wait` first if another process holds it.
    pub fn lock(&self, name: &str, on_wait: impl FnOnce()) -> Result<Lock, HubError> {
        let path = self.locks.join(format!("{name}.lock"));
        create_parent(&path)?;
        Lock::take(&path, on_wait).map_err(HubError::at(&path))
    }

    /// Makes a blob appear in a snapshot as `name`. The caller holds the blob's lock.
    pub fn link(&self, commit: &str, name: &str, hash: &str) -> Result<(), HubError> {
        let path = self.snapshot(commit).join(name);
        if path.is_file() {
            return Ok(());
        }
        create_parent(&path)?;
        // A link that leads nowhere may be in the way.
        fs::remove_file(&path).ok();
        // Where links are not allowed, the blob itself moves, as it does in `huggingface_hub`.
        symlink(&Path::new("../../blobs").join(hash), &path)
            .or_else(|_| fs::rename(self.blob(hash), &path))
            .map_err(HubError::at(&path))
    }
}

pub(crate) fn create_parent(path: &Path) -> Result<(), HubError> {
    path.parent().map_or(Ok(()), |parent| fs::create_dir_all(parent).map_err(HubError::at(parent)))
}

fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    cfg_select! {
        unix => std::os::unix::fs::symlink(target, link),
        _ => fs::hard_link(link.with_file_name(target), link),
    }
}
