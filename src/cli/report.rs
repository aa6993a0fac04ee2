//! `inoculate report`.

use std::path::{Path, PathBuf};

use clap::Args;
use inoculate_core::Problem;

use super::terminal;

/// Write report.html for a run, a sweep, a comparison or a training run, finished or not
#[derive(Args)]
#[command(after_help = "Examples:
  inoculate report runs/relay-run-1
  inoculate report runs/magic-train-1 --with runs/magic-crossplay-1")]
pub struct Report {
    /// The folder
    folder: PathBuf,
    /// The folder of a `crossplay` or an `attack`, whose results are to be shown too
    #[arg(long, value_name = "DIR")]
    with: Vec<PathBuf>,
    /// Include this episode, which the report of a large run might leave out
    #[arg(long, value_name = "N")]
    episode: Vec<u64>,
}

impl Report {
    pub fn execute(self) -> Result<(), Problem> {
        terminal::show(
            inoculate_report::write_with_episodes(&self.folder, &self.with, &self.episode)?
                .display(),
        )
    }
}

/// How a command ends: it writes the report, and says where that is.
pub fn announce(folder: &Path) -> Result<(), Problem> {
    terminal::note(format!("The report is {}", inoculate_report::write(folder, &[])?.display()));
    Ok(())
}
