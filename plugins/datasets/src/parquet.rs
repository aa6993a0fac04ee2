//! Parquet, as the Hugging Face Hub serves its datasets.

use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;
use inoculate_engine::{Problem, config::DataFile, limits};
use parquet::{
    errors::{ParquetError, Result},
    file::reader::{FileReader, SerializedFileReader},
};
use serde_json::Value;

use crate::rows::{Fields, Row};

/// Parquet packs repeated values so tightly that a small file can hold any number of rows.
const MAX_ROWS: usize = 5_000_000;

pub fn read(file: &DataFile) -> Result<Vec<Row>, Problem> {
    let bytes =
        file.location().read(limits::DATA_BYTES).map_err(|problem| problem.at(file.place()))?;
    // The reader panics on some damaged files, and on types that it does not know.
    let hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(|_| {}));
    let rows = catch_unwind(AssertUnwindSafe(|| rows(bytes.into())));
    std::panic::set_hook(hook);
    let rows = rows.unwrap_or(Err(ParquetError::General(
        "it is damaged, or has a column of an unusual type".into(),
    )));
    let rows = rows.map_err(|cause| file.problem(&format!("cannot be read: {cause}")))?;
    Ok(Row::numbered(rows.into_iter().map(|fields| (fields, file.place().clone()))))
}

fn rows(bytes: Bytes) -> Result<Vec<Fields>> {
    let (reader, mut rows, mut size) = (SerializedFileReader::new(bytes)?, Vec::new(), 0);
    let too_large = || {
        let limit = limits::DATA_BYTES >> 20;
        ParquetError::General(format!(
            "unpacked, it is over the limit of {limit} MiB or {MAX_ROWS} rows"
        ))
    };
    if reader.metadata().file_metadata().num_rows() > MAX_ROWS as i64 {
        return Err(too_large());
    }
    for row in reader.get_row_iter(None)? {
        let row = row?.to_json_value();
        size += row.to_string().len() as u64;
        match row {
            Value::Object(fields) if size <= limits::DATA_BYTES => rows.push(fields),
            _ => return Err(too_large()),
        }
    }
    Ok(rows)
}
