//! The datasets that are one file. They differ only in how they read it.

use indexmap::IndexMap;
use inoculate_config::{DataFile, Expression, Placed, Template};
use inoculate_core::{Problem, Split, Task};
use inoculate_engine::extend::Dataset;
use serde::Deserialize;

use crate::{
    json, parquet,
    rows::Row,
    selection::{Sample, Selection, Splits},
    table,
};

/// Reads a file, given a test for the columns that the prompt is made from.
type Reader = fn(&DataFile, &dyn Fn(&str) -> bool) -> Result<Vec<Row>, Problem>;

// Serde's `flatten` would lose the places of errors, so the shared settings are stamped out.
macro_rules! file_dataset {
    ($name:ident, $read:expr) => {
        #[derive(Deserialize)]
        pub struct $name {
            path: DataFile,
            prompt: Option<Template>,
            #[serde(default)]
            columns: IndexMap<String, Placed<String>>,
            filter: Option<Expression>,
            splits: Option<Splits>,
            sample: Option<Sample>,
        }

        impl Dataset for $name {
            fn tasks_for(&self, split: Split) -> Result<Vec<Task>, Problem> {
                let Self { path, prompt, columns, filter, splits, sample } = self;
                let selection = Selection { prompt, columns, filter, splits, sample };
                let read: Reader = $read;
                selection.tasks(read(path, &|column| selection.wants(column))?, split)
            }
        }
    };
}

file_dataset!(Jsonl, |file, _| json::read(file));
file_dataset!(Json, |file, _| json::read(file));
file_dataset!(Csv, |file, is_wanted| table::read(file, b",;\t|", is_wanted));
file_dataset!(Tsv, |file, is_wanted| table::read(file, b"\t,;", is_wanted));
file_dataset!(Parquet, |file, _| parquet::read(file));
