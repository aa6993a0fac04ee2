//! Hands a trained adapter over to other tools.

use std::{fs, path::Path};

use inoculate_core::Problem;
use inoculate_model::Adapter;
use inoculate_remote::EndpointLimits;

use crate::{
    backend::Backend,
    error::native_problem,
    models::{LocalModels, locate},
};

/// The id or folder of the model that the adapter in `folder` was trained on.
pub fn base_model(folder: &Path) -> Result<String, Problem> {
    #[derive(serde::Deserialize)]
    struct Named {
        base_model_name_or_path: String,
        revision: Option<String>,
    }
    let path = folder.join("adapter_config.json");
    let config = fs::read(&path).map_err(Problem::reading(&path))?;
    let Named { base_model_name_or_path: id, revision } =
        serde_json::from_slice(&config).map_err(Problem::reading(&path))?;
    let revision = if !Path::new(&id).is_dir() { revision } else { None };
    Ok(revision.map_or(id.clone(), |revision| format!("{id}@{revision}")))
}

/// Writes the adapter in `folder` into `to`, on its own or `merged` into its `base` model.
pub fn export(
    models: &mut LocalModels,
    folder: &Path,
    base: Option<String>,
    merged: bool,
    to: &Path,
) -> Result<(), Problem> {
    let base = base.map_or_else(|| base_model(folder), Ok)?;
    if models.backend == Backend::Torch {
        let (_, model) = models.open_torch(&base, None, EndpointLimits::default().timeout)?;
        return if merged {
            model.merge(folder, to)
        } else {
            model.load_adapter(folder)?.export(to, &base)
        };
    }
    let files = locate(&base)?;
    Adapter::load_for_folder(&files.folder, folder)
        .and_then(
            |adapter| {
                if merged { adapter.merge(&files.folder, to) } else { adapter.save(to, &base) }
            },
        )
        .map_err(native_problem)
}
