//! JSON Lines, and JSON lists.

use inoculate_config::DataFile;
use inoculate_core::{Place, Problem};
use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};
use serde_json::Value;

use crate::rows::{Fields, Row};

/// Levels of brackets in a row. A record that holds the row must still be readable.
const MAX_DEPTH: usize = 100;

/// Either kind goes by either name in the wild, so the first line decides.
pub fn read(file: &DataFile) -> Result<Vec<Row>, Problem> {
    let source = file.read()?;
    let mut rows = Vec::new();
    let first = source.lines().next().map_or("", |(line, _)| line.trim());
    if first.starts_with('[') || first == "{" {
        Reader::new(source.text(), source.place(0)).read(&mut rows)?;
    } else {
        source.lines().try_for_each(|(line, place)| Reader::new(line, place).read(&mut rows))?;
    }
    if let [(columns, place)] = &rows[..]
        && let Some(transposed) = rows_of_columns(columns)
    {
        return Ok(Row::numbered(transposed.into_iter().map(|fields| (fields, place.clone()))));
    }
    Ok(Row::numbered(rows))
}

/// By default pandas writes a table as `{"column": {"0": ..., "1": ...}}`.
fn rows_of_columns(columns: &Fields) -> Option<Vec<Fields>> {
    let index = columns.values().next()?.as_object().filter(|index| !index.is_empty())?;
    let row = |label: &String| {
        label.parse::<u64>().ok()?;
        columns
            .iter()
            .map(|(name, cells)| Some((name.clone(), cells.get(label)?.clone())))
            .collect()
    };
    index.keys().map(row).collect()
}

struct Reader<'a> {
    text: &'a str,
    start: Place,
    json: Jiter<'a>,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, start: Place) -> Self {
        Self { text, start, json: Jiter::new(text.as_bytes()).with_allow_inf_nan() }
    }

    /// Reads objects, and lists of objects, up to the end of the text.
    fn read(mut self, rows: &mut Vec<(Fields, Place)>) -> Result<(), Problem> {
        const NO_LIST: &str = "this is not a JSON list";
        while let Ok(next) = self.json.peek() {
            if next != Peek::Array {
                rows.push(self.row("line")?);
                continue;
            }
            let mut item = self.json.known_array();
            while item.map_err(|error| self.explain(&error, NO_LIST))?.is_some() {
                rows.push(self.row("item")?);
                item = self.json.array_step();
            }
        }
        Ok(())
    }

    fn row(&mut self, what: &str) -> Result<(Fields, Place), Problem> {
        let place = self.start.after(self.json.current_index());
        match self.object(1) {
            Ok(fields) => Ok((fields, place)),
            Err(error) => Err(self.explain(&error, &format!("this {what} is not a JSON object"))),
        }
    }

    fn object(&mut self, depth: usize) -> Result<Fields, JiterError> {
        let mut fields = Fields::new();
        let mut key = self.json.next_object()?.map(str::to_owned);
        while let Some(name) = key {
            fields.insert(name, self.value(depth)?);
            key = self.json.next_key()?.map(str::to_owned);
        }
        Ok(fields)
    }

    fn value(&mut self, depth: usize) -> Result<Value, JiterError> {
        Ok(match self.json.peek()? {
            Peek::Array | Peek::Object if depth == MAX_DEPTH => {
                let error_type = JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded);
                return Err(JiterError { error_type, index: self.json.current_index() });
            }
            Peek::Object => self.object(depth + 1)?.into(),
            Peek::Array => {
                let mut items = Vec::new();
                let mut next = self.json.known_array()?;
                while next.is_some() {
                    items.push(self.value(depth + 1)?);
                    next = self.json.array_step()?;
                }
                items.into()
            }
            Peek::String => self.json.known_str()?.into(),
            Peek::True | Peek::False => self.json.next_bool()?.into(),
            Peek::Null => self.json.known_null()?.into(),
            // JSON has no `NaN` or `Infinity`. They are gaps in the data, so they become null.
            number => {
                serde_json::from_slice(self.json.known_number_bytes(number)?).unwrap_or_default()
            }
        })
    }

    fn explain(&self, error: &JiterError, what: &str) -> Problem {
        let cause = match (self.text.as_bytes().get(error.index), &error.error_type) {
            (_, JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded)) => {
                format!("its nesting is over the limit of {MAX_DEPTH} levels")
            }
            (Some(b'/' | b'#'), _) => "JSON has no comments".into(),
            (Some(b'\''), _) => "JSON needs double quotes".into(),
            (Some(b','), _) => "there is a comma too many".into(),
            (_, cause) => cause.to_string(),
        };
        Problem::bad_input(format!("{what}: {cause}")).at(&self.start.after(error.index))
    }
}
