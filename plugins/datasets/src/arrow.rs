//! Arrow's values as JSON.

use arrow_array::{Array, StructArray, cast::AsArray, downcast_dictionary_array};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{ArrowError, DataType, IntervalUnit};
use base64::{Engine, engine::general_purpose::STANDARD};
use inoculate_core::text::plain;
use serde_json::Value;

use crate::rows::Fields;

/// Times are written as pandas writes them to a CSV file.
const FORMAT: FormatOptions = FormatOptions::new()
    .with_display_error(false)
    .with_datetime_format(Some("%F"))
    .with_timestamp_format(Some("%F %T%.f"))
    .with_timestamp_tz_format(Some("%F %T%.f%:z"));

pub fn fields(columns: &StructArray, row: usize) -> Result<Fields, ArrowError> {
    let named = columns.fields().iter().zip(columns.columns());
    named.map(|(field, column)| Ok((field.name().clone(), value(column, row)?))).collect()
}

fn value(column: &dyn Array, row: usize) -> Result<Value, ArrowError> {
    if column.is_null(row) {
        return Ok(Value::Null);
    }
    let text = || ArrayFormatter::try_new(column, &FORMAT)?.value(row).try_to_string();
    Ok(match column.data_type() {
        DataType::Null => Value::Null,
        DataType::Boolean => column.as_boolean().value(row).into(),
        // Through the shortest text, so that a float32's 0.1 stays 0.1. `NaN` becomes null.
        number if number.is_integer() || number.is_floating() => {
            serde_json::from_str(&text()?).unwrap_or_default()
        }
        DataType::Interval(IntervalUnit::DayTime) => {
            let lossy = "an INTERVAL would lose its months; save that column as text";
            return Err(ArrowError::CastError(lossy.into()));
        }
        DataType::Binary => bytes(column.as_binary::<i32>().value(row)),
        DataType::LargeBinary => bytes(column.as_binary::<i64>().value(row)),
        DataType::BinaryView => bytes(column.as_binary_view().value(row)),
        DataType::List(_) => list(&column.as_list::<i32>().value(row))?,
        DataType::LargeList(_) => list(&column.as_list::<i64>().value(row))?,
        DataType::ListView(_) => list(&column.as_list_view::<i32>().value(row))?,
        DataType::LargeListView(_) => list(&column.as_list_view::<i64>().value(row))?,
        DataType::FixedSizeList(..) => list(&column.as_fixed_size_list().value(row))?,
        DataType::Struct(_) => fields(column.as_struct(), row)?.into(),
        DataType::Map(..) => map(&column.as_map().value(row))?,
        _ => downcast_dictionary_array! {
            column => column.key(row).map_or(Ok(Value::Null), |key| value(column.values(), key))?,
            _ => text()?.into()
        },
    })
}

fn list(items: &dyn Array) -> Result<Value, ArrowError> {
    (0..items.len()).map(|item| value(items, item)).collect()
}

fn map(entries: &StructArray) -> Result<Value, ArrowError> {
    let keys = entries.column(0);
    let values = entries.column(1);
    (0..entries.len()).map(|at| Ok((plain(&value(keys, at)?), value(values, at)?))).collect()
}

/// Older writers, such as Hive and Impala, do not mark a column as text.
fn bytes(bytes: &[u8]) -> Value {
    str::from_utf8(bytes).map_or_else(|_| STANDARD.encode(bytes).into(), Value::from)
}
