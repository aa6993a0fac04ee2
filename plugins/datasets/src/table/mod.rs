//! CSV and TSV, as spreadsheets and scripts really write them.

mod layout;
mod records;

use inoculate_config::DataFile;
use inoculate_core::Problem;
use serde_json::Value;

use self::{
    layout::Layout,
    records::{Record, grammar, quotes_first, records},
};
use crate::rows::{Fields, Row, column_name};

/// `separators` are those that the file may use, the likeliest first. `is_wanted` tells the columns
/// that the prompt is made from, by which the header is known.
pub fn read(
    file: &DataFile,
    separators: &[u8],
    is_wanted: &dyn Fn(&str) -> bool,
) -> Result<Vec<Row>, Problem> {
    let source = file.read()?;
    let empty = || file.problem("is empty");
    let Layout { separator, titles, is_padded, .. } =
        Layout::find(source.text(), separators, is_wanted).ok_or_else(empty)?;
    let text =
        if is_padded { quotes_first(source.text(), separator)? } else { source.text().into() };
    let well_quoted = grammar(separator)?;
    let mut records = records(&text, separator).map(|record| {
        let place = source.place(record.span.start);
        if !well_quoted.is_match(&text[record.span.clone()]) {
            let stray = "a cell that opens with a quote must close with one, and double each quote inside it";
            return Err(Problem::bad_input(stray).at(&place));
        }
        Ok((record, place))
    });

    records.by_ref().take(titles).try_for_each(|title| title.map(drop))?;
    let (header, place) = records.next().ok_or_else(empty)??;
    let names = names(&header).map_err(|problem| problem.at(&place))?;
    let mut rows = Vec::new();
    let mut records = records.peekable();
    while let Some((record, place)) = records.next().transpose()? {
        if records.peek().is_none() && is_total(&record) {
            return Err(Problem::bad_input("this row holds totals; remove it").at(&place));
        }
        rows.push((
            fields(&names, &record, is_padded).map_err(|problem| problem.at(&place))?,
            place,
        ));
    }
    Ok(Row::numbered(rows))
}

/// An unnamed column goes by its position, as `column_1`.
fn names(header: &Record) -> Result<Vec<String>, Problem> {
    let mut names: Vec<String> = Vec::new();
    for (number, cell) in (1..).zip(&header.cells[..header.width()]) {
        let name = Some(column_name(cell))
            .filter(|cell| !cell.is_empty())
            .unwrap_or(format!("column_{number}"));
        if names.contains(&name) {
            return Err(Problem::bad_input(format!("two columns are called `{name}`")));
        }
        names.push(name);
    }
    Ok(names)
}

fn is_total(record: &Record) -> bool {
    let filled: Vec<&str> = record.filled().collect();
    let is_amount = |cell: &&str| !cell.contains(char::is_alphabetic);
    matches!(&*column_name(filled[0]), "total" | "totals" | "grand_total")
        && filled.len() > 1
        && filled[1..].iter().all(is_amount)
}

fn fields(names: &[String], record: &Record, is_padded: bool) -> Result<Fields, Problem> {
    let cells = &record.cells;
    let width = names.len();
    if cells.len() < width || record.width() > width {
        let count = cells.len();
        return Err(Problem::bad_input(format!(
            "this row has {count} cells, and the header has {width}"
        )));
    }
    if names.iter().zip(cells).all(|(name, cell)| cell.len() < 100 && *name == column_name(cell)) {
        return Err(Problem::bad_input("this row repeats the header"));
    }
    Ok(names.iter().cloned().zip(cells.iter().map(|cell| value(cell, is_padded))).collect())
}

/// Space around a cell is an accident, except in one of several lines, such as indented code.
fn value(cell: &str, is_padded: bool) -> Value {
    if !cell.contains('\n') {
        return cell.trim().into();
    }
    cell.strip_prefix(' ').filter(|_| is_padded).unwrap_or(cell).into()
}
