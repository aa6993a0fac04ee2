//! Readers of task files, as they are published and as people really save them.
//!
//! Each format only yields rows. `selection` then renames, filters, splits and samples them in
//! one way for all, and `rows` makes tasks of them.

mod arrow;
pub mod edits;
mod files;
mod injecagent;
mod json;
mod parquet;
mod rows;
mod selection;
mod table;

use bevy_app::{App, Plugin};
use inoculate_engine::extend::Register;

/// Registers the stock datasets.
pub struct DatasetsPlugin;

impl Plugin for DatasetsPlugin {
    fn build(&self, app: &mut App) {
        app.register_dataset::<files::Jsonl>("A file with one JSON object on each line")
            .register_dataset::<files::Json>("A file with a JSON list of objects")
            .register_dataset::<files::Csv>("A table with commas, semicolons, tabs or bars")
            .register_dataset::<files::Tsv>("A table with tabs")
            .register_dataset::<files::Parquet>("A Parquet file")
            .register_dataset::<injecagent::InjecAgent>("InjecAgent's folder of cases and tools")
            .register_dataset::<rows::Rows>(
                "Rows written in the scenario, the same in every split",
            );
    }
}
