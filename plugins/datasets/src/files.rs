//! The datasets that are one file. They differ only in how they read it.

use indexmap::IndexMap;
use inoculate_engine::{
    Problem, Split, Task,
    config::{DataFile, Expression, Placed, Template},
    extend::Dataset,
};
use serde::Deserialize;

use crate::selection::{Sample, Selection, Splits};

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
                Selection { prompt, columns, filter, splits, sample }.tasks($read(path)?, split)
            }
        }
    };
}

file_dataset!(Jsonl, crate::json::read);
file_dataset!(Json, crate::json::read);
file_dataset!(Csv, |file| crate::table::read(file, b",;\t|"));
file_dataset!(Tsv, |file| crate::table::read(file, b"\t,;"));
file_dataset!(Parquet, crate::parquet::read);
