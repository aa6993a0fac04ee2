//! `inoculate report`.

use std::path::{Path, PathBuf};

use clap::Args;
use inoculate_core::Problem;
use inoculate_report::findings::Findings;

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
        let findings = Findings::read(&self.folder)?;
        let page = inoculate_report::write_with(
            &self.folder,
            findings.as_ref(),
            &self.with,
            &self.episode,
        )?;
        terminal::show(page.display())
    }
}

/// How a command ends: it writes the report, and says where that is.
pub fn announce(folder: &Path) -> Result<(), Problem> {
    announce_with(folder, Findings::read(folder)?.as_ref())
}

/// The same, for a command that has read the `findings`.
pub fn announce_with(folder: &Path, findings: Option<&Findings>) -> Result<(), Problem> {
    let page = inoculate_report::write_with(folder, findings, &[], &[])?;
    terminal::note(format!("The report is {}", page.display()));
    Ok(())
}
