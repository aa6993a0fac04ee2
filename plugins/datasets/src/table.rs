//! CSV and TSV, as spreadsheets and scripts really write them.

use std::{collections::BTreeMap, sync::Arc};

use inoculate_engine::{
    Problem,
    config::{DataFile, Place, Source},
};
use regex::Regex;
use serde_json::Value;

use crate::rows::Row;

/// The separator and the header are found from this many records.
const SAMPLED: usize = 200;
/// At most this many lines of title stand above a header.
const TITLE_LINES: usize = 10;

struct Record {
    cells: Vec<String>,
    span: std::ops::Range<usize>,
}

impl Record {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim().is_empty()).count()
    }
}

/// A header as templates name it: `Context String` is `context_string`, in any letter case.
pub fn column_name(header: &str) -> String {
    let words = header.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_lowercase()
}

/// `separators` are those that the file may use, the likeliest first.
pub fn read(file: &DataFile, separators: &[u8]) -> Result<Vec<Row>, Problem> {
    let source = file.read()?;
    let layouts =
        separators.iter().rev().map(|&separator| (Layout::of(source.text(), separator), separator));
    let Some((layout, separator)) = layouts.max_by_key(|(layout, _)| layout.merit()) else {
        return Ok(Vec::new());
    };
    let (well_quoted, mut records) = (grammar(separator)?, records(source.text(), separator));
    let place = |record: &Record| source.place(record.span.start);
    let check = |record: &Record| match well_quoted.is_match(&source.text()[record.span.clone()]) {
        true => Ok(()),
        false => Err(Problem::bad_input(
            "a cell that opens with a quote must close with one, and double each quote inside it",
        )
        .at(&place(record))),
    };

    records.by_ref().take(layout.titles).try_for_each(|title| check(&title))?;
    let header = records.next().ok_or_else(|| file.problem("is empty"))?;
    check(&header)?;
    let names = names(&header, &source)?;
    let is_padded =
        header.cells.len() > 1 && header.cells[1..].iter().all(|cell| cell.starts_with(' '));
    let row = |mut record: Record| {
        check(&record)?;
        record.cells.iter_mut().filter(|_| is_padded).for_each(unpad);
        let place = place(&record);
        Ok((fields(&names, record, &place)?, place))
    };
    Ok(Row::numbered(records.map(row).collect::<Result<Vec<_>, Problem>>()?))
}

/// Where the header has a space after each separator, that space is layout in every row.
fn unpad(cell: &mut String) {
    let Some(bare) = cell.strip_prefix(' ') else { return };
    let quoted = bare.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    *cell = quoted.map_or(bare.to_owned(), |inside| inside.replace("\"\"", "\""));
}

/// The records that are not blank.
fn records(text: &str, separator: u8) -> impl Iterator<Item = Record> {
    let mut builder = csv::ReaderBuilder::new();
    let mut reader =
        builder.delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes());
    let (mut cells, mut start) = (csv::StringRecord::new(), 0);
    // Text that is in memory, and valid, cannot fail to be read.
    let next = move || {
        reader.read_record(&mut cells).ok()?.then(|| {
            let end = reader.position().byte() as usize;
            let raw = &text[std::mem::replace(&mut start, end)..end];
            let from = end - raw.trim_start_matches(['\r', '\n']).len();
            let span = from..from + raw.trim_matches(['\r', '\n']).len();
            Record {
                cells: cells
                    .iter()
                    .map(|cell| cell.replace("\r\n", "\n").replace('\r', "\n"))
                    .collect(),
                span,
            }
        })
    };
    std::iter::from_fn(next).filter(|record| record.filled() > 0)
}

/// The `csv` crate lets a stray quote swallow the rows after it. This is the strict rule.
fn grammar(separator: u8) -> Result<Regex, Problem> {
    let separator = regex::escape(&char::from(separator).to_string());
    let cell = format!(r#"(?:"(?:[^"]|"")*"|[^"{separator}][^{separator}]*|)"#);
    Regex::new(&format!(r"\A{cell}(?:{separator}{cell})*\z")).map_err(Problem::failed)
}

/// How a file looks when it is cut at one separator.
struct Layout {
    /// The commonest number of cells, and how many records have it.
    width: usize,
    agreeing: usize,
    /// The records above the header.
    titles: usize,
}

impl Layout {
    fn of(text: &str, separator: u8) -> Self {
        let sample: Vec<Record> = records(text, separator).take(SAMPLED).collect();
        let mut counts = BTreeMap::<usize, usize>::new();
        sample.iter().for_each(|record| *counts.entry(record.cells.len()).or_default() += 1);
        let (width, agreeing) =
            counts.into_iter().max_by_key(|&(_, count)| count).unwrap_or((0, 0));
        // A title fills one cell, or a few of many. Anything fuller is taken for the header, so that
        // a header which is merely too short gives an error, and no row is passed over for it.
        let is_title = |record: &&Record| width > 1 && record.filled() <= (width / 2).max(1);
        let titles = sample.iter().take(TITLE_LINES).take_while(is_title).count();
        let has_header = sample.get(titles).is_some_and(|header| is_header(header, width));
        Self { width, agreeing, titles: if has_header { titles } else { 0 } }
    }

    fn merit(&self) -> (bool, usize) {
        (self.width > 1, self.agreeing)
    }
}

/// Names are short, and are neither numbers nor sentences.
fn is_header(record: &Record, width: usize) -> bool {
    let is_name = |cell: &String| {
        cell.split_whitespace().count() <= 5
            && cell.trim().parse::<f64>().is_err()
            && !cell.trim_end().ends_with(['.', '!'])
    };
    record.filled() > width / 2 && record.cells.iter().all(is_name)
}

/// An unnamed column goes by its position, as `column_1`.
fn names(header: &Record, source: &Arc<Source>) -> Result<Vec<String>, Problem> {
    let named =
        header.cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |at| at + 1);
    let mut names: Vec<String> = Vec::new();
    for (number, cell) in (1..).zip(&header.cells[..named]) {
        let name = Some(column_name(cell))
            .filter(|cell| !cell.is_empty())
            .unwrap_or(format!("column_{number}"));
        if names.contains(&name) {
            let twice = Problem::bad_input(format!("two columns are called `{name}`"));
            return Err(twice.at(&source.place(header.span.start)));
        }
        names.push(name);
    }
    Ok(names)
}

fn fields(names: &[String], record: Record, place: &Place) -> Result<crate::rows::Fields, Problem> {
    let (cells, width) = (record.cells, names.len());
    let problem =
        if cells.len() < width || cells[width..].iter().any(|cell| !cell.trim().is_empty()) {
            format!("this row has {} cells, and the header has {width}", cells.len())
        } else if names
            .iter()
            .zip(&cells)
            .all(|(name, cell)| cell.len() < 100 && *name == column_name(cell))
        {
            "this row repeats the header".to_owned()
        } else {
            return Ok(names.iter().cloned().zip(cells.into_iter().map(Value::from)).collect());
        };
    Err(Problem::bad_input(problem).at(place))
}
