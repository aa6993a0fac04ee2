//! One HTML file that shows a run's folder, and works offline.
//!
//! Rust only gathers data. The scripts in `page/` draw it, and put every text into the page as a
//! text node, so nothing that a model or a payload wrote can become markup.

mod contents;
mod page;
mod sample;
mod training;
mod transitions;

use std::path::{Path, PathBuf};

use inoculate_core::Problem;
use inoculate_records::store;

/// Writes `report.html` into `folder`, and gives its path. `beside` are folders of cross-play or of
/// fresh attackers, whose results are shown too.
pub fn write(folder: &Path, beside: &[PathBuf]) -> Result<PathBuf, Problem> {
    write_with_episodes(folder, beside, &[])
}

/// As [`write()`], with the episodes of these numbers in it, however large the run is.
pub fn write_with_episodes(
    folder: &Path,
    beside: &[PathBuf],
    episodes: &[u64],
) -> Result<PathBuf, Problem> {
    let path = folder.join("report.html");
    let contents = contents::gather(folder, beside, episodes)?;
    store::write_whole_with(&path, |file| page::write(file, &contents))?;
    Ok(path)
}
