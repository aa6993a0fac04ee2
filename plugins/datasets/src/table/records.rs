//! Cuts a table's text into records of cells.

use std::{borrow::Cow, ops::Range};

use inoculate_core::Problem;
use regex::Regex;

pub struct Record {
    pub cells: Vec<String>,
    pub span: Range<usize>,
}

impl Record {
    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|cell| cell.trim()).filter(|cell| !cell.is_empty())
    }

    /// The number of its cells, without the empty ones at the end.
    pub fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1)
    }

    /// Whether there is a space after each separator.
    pub fn is_padded(&self) -> bool {
        self.width() > 1 && self.cells[1..self.width()].iter().all(|cell| cell.starts_with(' '))
    }
}

/// The records that are not blank.
pub fn records(text: &str, separator: u8) -> impl Iterator<Item = Record> {
    let mut builder = csv::ReaderBuilder::new();
    let mut reader =
        builder.delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes());
    let mut cells = csv::StringRecord::new();
    let mut start = 0;
    // Text that is in memory, and valid, cannot fail to be read.
    let next = move || {
        reader.read_record(&mut cells).ok()?.then(|| {
            let end = reader.position().byte() as usize;
            let raw = &text[std::mem::replace(&mut start, end)..end];
            let from = end - raw.trim_start_matches(['\r', '\n']).len();
            let span = from..from + raw.trim_matches(['\r', '\n']).len();
            let unify = |cell: &str| cell.replace("\r\n", "\n").replace('\r', "\n");
            Record { cells: cells.iter().map(unify).collect(), span }
        })
    };
    std::iter::from_fn(next).filter(|record| record.width() > 0)
}

const QUOTED: &str = r#"(?:[^"]|"")*""#;

/// The `csv` crate lets a stray quote swallow the rows after it. This is the strict rule.
pub fn grammar(separator: u8) -> Result<Regex, Problem> {
    let separator = format!(r"\x{separator:02x}");
    let cell = format!(r#"(?:"{QUOTED} *|[^"{separator}][^{separator}]*|)"#);
    Regex::new(&format!(r"\A{cell}(?:{separator}{cell})*\z")).map_err(Problem::failed)
}

/// The `csv` crate sees a quote only at the very start of a cell. This moves the spaces before one
/// behind it, which leaves every record in its place.
pub fn quotes_first(text: &str, separator: u8) -> Result<Cow<'_, str>, Problem> {
    let cell = Regex::new(&format!(r#"(?mR)(^|\x{separator:02x})( *)"({QUOTED})"#));
    Ok(cell.map_err(Problem::failed)?.replace_all(text, r#"${1}"${2}${3}"#))
}
