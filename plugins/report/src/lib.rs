//! A run's findings, and one HTML file that shows its folder and works offline.
//!
//! Rust only gathers data. The scripts in `page/` draw it, and put every text into the page as a
//! text node, so nothing that a model or a payload wrote can become markup.

mod contents;
pub mod findings;
mod page;
mod played;
mod sample;
mod searches;
mod training;
mod transitions;

use std::path::{Path, PathBuf};

use inoculate_core::Problem;
use inoculate_records::store;

use crate::findings::Findings;

/// Writes `report.html` and any findings into `folder`, and gives the path of the first. `beside` are folders of cross-play or of
/// fresh attackers, whose results are shown too.
pub fn write(folder: &Path, beside: &[PathBuf]) -> Result<PathBuf, Problem> {
    write_with(folder, Findings::read(folder)?.as_ref(), beside, &[])
}

/// As [`write()`], given the `findings`, and with the episodes of these numbers in it, however large the run is.
pub fn write_with(
    folder: &Path,
    findings: Option<&Findings>,
    beside: &[PathBuf],
    episodes: &[u64],
) -> Result<PathBuf, Problem> {
    let path = folder.join("report.html");
    let contents = contents::gather(folder, findings, beside, episodes)?;
    findings.iter().try_for_each(|findings| findings.write(folder))?;
    store::write_whole_with(&path, |file| page::write(file, &contents))?;
    Ok(path)
}
