//! Keeps a run folder from someone else away from the user's own files.

use std::{fs, path::Path};

use inoculate_core::Problem;

/// Refuses a run's `folder` if anything in it is a symbolic link, a pipe or a device. No run writes
/// one, and through a link a command would read, copy or overwrite whatever that names.
pub fn refuse_links(folder: &Path) -> Result<(), Problem> {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let kind = entry.file_type().map_err(Problem::reading(&entry.path()))?;
        if kind.is_dir() {
            refuse_links(&entry.path())?;
        } else if !kind.is_file() {
            return Err(Problem::bad_input(format!(
                "{} is a link or a special file, which could lead out of the run; \
                remove it, or put a copy in its place",
                entry.path().display()
            )));
        }
    }
    Ok(())
}
