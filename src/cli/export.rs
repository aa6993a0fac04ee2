//! `inoculate export`.

use std::path::PathBuf;

use clap::Args;
use inoculate_engine::{Problem, store};
use inoculate_experiments::overrides::main_adapter;

use super::terminal;

/// Write a trained adapter, or the model with that adapter merged in
#[derive(Args)]
#[command(after_help = "Example:
  inoculate export runs/relay-train-1 --merged --out resistant-model")]
pub struct Export {
    /// An adapter's folder, such as RUN/adapters/attacker; or a training run's, for its defenders
    adapter: PathBuf,
    /// The folder to write, which must not exist
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Write a whole Hugging Face model
    #[arg(long)]
    merged: bool,
    /// The base model [default: the one that the adapter names]
    #[arg(long, value_name = "ID_OR_DIR")]
    model: Option<String>,
}

impl Export {
    pub fn execute(self) -> Result<(), Problem> {
        if self.out.symlink_metadata().is_ok() || self.out.with_added_extension("partial").exists()
        {
            return Err(Problem::bad_input(format!(
                "{} exists; choose another --out",
                self.out.display()
            )));
        }
        let adapter = main_adapter(&self.adapter);
        store::write_folder(&self.out, |folder| {
            inoculate_local::export(&adapter, self.model, self.merged, folder)
        })?;
        terminal::show(format!("Wrote {}", self.out.display()))
    }
}
