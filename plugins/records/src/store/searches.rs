//! Where a search keeps each attacker's episodes.

use std::path::{Path, PathBuf};

/// A user's `name` as a part of a path, which cannot lead out of its folder.
pub fn file_name(name: &str) -> String {
    name.chars().take(60).map(|c| if c.is_alphanumeric() { c } else { '-' }).collect()
}

/// The folder of `attacker` in a `search` of each case.
pub fn attacker_folder(search: &Path, attacker: &str) -> PathBuf {
    search.join("attackers").join(file_name(attacker))
}

/// The folder, within an `attacker`'s, in which it was measured after so many `queries`.
pub fn stage_folder(attacker: &Path, queries: u64) -> PathBuf {
    attacker.join(format!("after-{queries}"))
}
