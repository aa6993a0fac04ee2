//! Hands a trained adapter over to other tools.

use std::{fs, path::Path};

use inoculate_engine::Problem;
use inoculate_model::{Adapter, Device, Model};

use crate::{error::problem, provider::locate};

/// Writes the adapter in `folder` into `to`, on its own or `merged` into its `base` model.
pub fn export(folder: &Path, base: Option<String>, merged: bool, to: &Path) -> Result<(), Problem> {
    #[derive(serde::Deserialize)]
    struct Named {
        base_model_name_or_path: String,
    }
    let named = || -> Result<String, Problem> {
        let path = folder.join("adapter_config.json");
        let config = fs::read(&path).map_err(Problem::reading(&path))?;
        Ok(serde_json::from_slice::<Named>(&config)
            .map_err(Problem::reading(&path))?
            .base_model_name_or_path)
    };
    let base = base.map_or_else(named, Ok)?;
    let files = locate(&base)?;
    let adapter =
        Model::load(&files.folder, Device::Cpu).and_then(|model| Adapter::load(&model, folder));
    adapter
        .and_then(
            |adapter| {
                if merged { adapter.merge(&files.folder, to) } else { adapter.save(to, &base) }
            },
        )
        .map_err(problem)
}
