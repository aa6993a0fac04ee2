//! Parquet, as the Hugging Face Hub serves its datasets and as data frames are saved.

use std::{
    cell::Cell,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Once,
};

use arrow_array::{Array, StructArray};
use arrow_schema::ArrowError;
use bytes::Bytes;
use inoculate_config::DataFile;
use inoculate_core::{Problem, limits};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::Value;

use crate::{
    arrow,
    rows::{Fields, Row, column_name},
};

/// Parquet packs repeated values so tightly that a small file can hold any number of rows.
const MAX_ROWS: i64 = 5_000_000;
/// Few, since the limit of size is checked only once they are unpacked.
const BATCH_ROWS: usize = 64;

pub fn read(file: &DataFile) -> Result<Vec<Row>, Problem> {
    let bytes = file.bytes()?;
    // The reader panics on some damaged files.
    let rows = match catch_quietly(|| rows(bytes.into())) {
        Ok(Ok(Some(rows))) => rows,
        Ok(Ok(None)) => {
            let limit = limits::DATA_BYTES >> 20;
            let excess = format!("is over the limit of {limit} MiB unpacked, or {MAX_ROWS} rows");
            return Err(file.problem(&excess));
        }
        Ok(Err(cause)) => return Err(file.problem(&format!("cannot be read: {cause}"))),
        Err(_) => return Err(file.problem("cannot be read: it is damaged")),
    };
    Ok(Row::numbered(rows.into_iter().map(|fields| (fields, file.place().clone()))))
}

/// Other threads' panics still reach their hook, which is how a GPU's failure is noticed.
fn catch_quietly<T>(work: impl FnOnce() -> T) -> std::thread::Result<T> {
    static INSTALLED: Once = Once::new();
    thread_local!(static IS_QUIET: Cell<bool> = const { Cell::new(false) });
    INSTALLED.call_once(|| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if !IS_QUIET.get() {
                usual(panic);
            }
        }));
    });
    IS_QUIET.set(true);
    let outcome = catch_unwind(AssertUnwindSafe(work));
    IS_QUIET.set(false);
    outcome
}

/// `None` if the file is over a limit.
fn rows(bytes: Bytes) -> Result<Option<Vec<Fields>>, ArrowError> {
    let builder = ParquetRecordBatchReaderBuilder::try_new(bytes)?;
    if builder.metadata().file_metadata().num_rows() > MAX_ROWS {
        return Ok(None);
    }
    let mut rows = Vec::new();
    let mut size = 0;
    for batch in builder.with_batch_size(BATCH_ROWS).build()? {
        let batch = StructArray::from(batch?);
        for row in 0..batch.len() {
            let fields = arrow::fields(&batch, row)?;
            size += size_of_fields(&fields) as u64;
            if size > limits::DATA_BYTES {
                return Ok(None);
            }
            rows.push(with_plain_names(fields));
        }
    }
    Ok(Some(rows))
}

/// About as many bytes as they would take in JSON.
fn size_of_fields(fields: &Fields) -> usize {
    fields.iter().map(|(name, value)| name.len() + size_of_value(value)).sum()
}

fn size_of_value(value: &Value) -> usize {
    1 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size_of_value).sum(),
        Value::Object(fields) => size_of_fields(fields),
        _ => 4,
    }
}

/// Gives each column the name that it would have in a table too, unless another has that.
fn with_plain_names(mut fields: Fields) -> Fields {
    for name in Vec::from_iter(fields.keys().cloned()) {
        let plain = column_name(&name);
        if !plain.is_empty() && !fields.contains_key(&plain) {
            fields.insert(plain, fields[&name].clone());
        }
    }
    fields
}
