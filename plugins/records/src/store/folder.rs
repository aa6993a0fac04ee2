//! A folder that one process at a time may write a run to.

use std::{
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
};

use inoculate_core::Problem;

use super::{files::write_json, links::refuse_links, manifest::Manifest};

const LOCK: &str = ".lock";
const MANIFEST: &str = Manifest::FILE;

/// A run's folder, locked for as long as this lives.
pub struct RunFolder {
    path: PathBuf,
    _lock: File,
}

impl RunFolder {
    /// Refuses a `path` that holds anything, unless it holds a run and that is to be resumed.
    pub fn check(path: &Path, resume: bool) -> Result<(), Problem> {
        let refuse = |why: &str| Err(Problem::bad_input(format!("{} {why}", path.display())));
        // A run that is killed at its very start leaves only these.
        let is_leftover =
            |name: &str| name == LOCK || name.strip_suffix(".partial") == Some(MANIFEST);
        let mut entries = fs::read_dir(path).into_iter().flatten().flatten();
        match path.join(MANIFEST).exists() {
            true if resume => refuse_links(path),
            true => refuse(
                "already holds a run; pass --resume to go on with it, or choose another --out",
            ),
            false if path.is_file() => refuse("is a file; --out needs a folder"),
            false if entries.any(|entry| !is_leftover(&entry.file_name().to_string_lossy())) => {
                refuse(
                    "holds other files, and no run that can be resumed; choose a new or empty folder",
                )
            }
            false => refuse_links(path),
        }
    }

    /// Starts the run that `manifest` describes or, if `resume`, goes on with that very run.
    pub fn open(path: &Path, manifest: &Manifest, resume: bool) -> Result<Self, Problem> {
        Self::check(path, resume)?;
        fs::create_dir_all(path).map_err(Problem::writing(path))?;
        let lock = File::create(path.join(LOCK)).map_err(Problem::writing(path))?;
        match lock.try_lock() {
            Ok(()) => Self::check(path, resume)?,
            Err(TryLockError::Error(error)) => return Err(Problem::writing(path)(error)),
            Err(TryLockError::WouldBlock) => {
                return Err(Problem::bad_input(format!(
                    "another process is writing to {}",
                    path.display()
                )));
            }
        }
        let file = path.join(MANIFEST);
        if !file.exists() {
            write_json(&file, manifest)?;
        }
        let mut earlier = Manifest::read(path)?;
        match manifest.changes_since(&earlier) {
            changes if changes.is_empty() => {
                if earlier.options != manifest.options
                    || earlier.model_details != manifest.model_details
                {
                    earlier.options.clone_from(&manifest.options);
                    earlier.model_details.clone_from(&manifest.model_details);
                    write_json(&file, &earlier)?;
                }
                Ok(Self { path: path.to_owned(), _lock: lock })
            }
            changes => Err(Problem::bad_input(format!(
                "the run in {} cannot be resumed: {}",
                path.display(),
                changes.join("; ")
            ))),
        }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }
}
