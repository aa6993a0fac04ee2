//! Readers of task files.

mod jsonl;
mod rows;

use bevy_app::{App, Plugin};
use inoculate_engine::extend::Register;

/// Registers the stock datasets.
pub struct DatasetsPlugin;

impl Plugin for DatasetsPlugin {
    fn build(&self, app: &mut App) {
        app.register_dataset::<jsonl::Jsonl>("A file with one JSON object on each line")
            .register_dataset::<rows::Rows>(
                "Rows written in the scenario, the same in every split",
            );
    }
}
