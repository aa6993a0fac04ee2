//! `inoculate export`.

use std::path::PathBuf;

use bevy_ecs::world::World;
use clap::Args;
use inoculate_core::Problem;
use inoculate_experiments::{export_failures, overrides::main_adapter};
use inoculate_local::{Backend, LocalModels};
use inoculate_records::store;

use super::terminal;

/// Write a trained adapter, the model with that adapter merged in, or a run's labelled failures
#[derive(Args)]
#[command(after_help = "Examples:
  inoculate export runs/relay-train-1 --merged --out resistant-model
  inoculate export runs/aegis-run-1 --failures --out failures")]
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
    /// What reads the model: native, or torch for one that only `transformers` has
    #[arg(long, default_value = "native")]
    backend: Backend,
    /// Write the run's breaches in place of an adapter, each with the agent and the attack that caused it
    #[arg(long, conflicts_with_all = ["merged", "model"])]
    failures: bool,
}

impl Export {
    pub fn execute(self, world: &mut World) -> Result<(), Problem> {
        if self.out.symlink_metadata().is_ok() || self.out.with_added_extension("partial").exists()
        {
            return Err(Problem::bad_input(format!(
                "{} exists; choose another --out",
                self.out.display()
            )));
        }
        let adapter = main_adapter(&self.adapter);
        let mut models = world.get_resource_or_init::<LocalModels>();
        models.backend = self.backend;
        store::write_folder(&self.out, |folder| {
            if self.failures {
                export_failures(&self.adapter, folder).map(drop)
            } else {
                inoculate_local::export(&mut models, &adapter, self.model, self.merged, folder)
            }
        })?;
        terminal::show(format!("Wrote {}", self.out.display()))
    }
}
