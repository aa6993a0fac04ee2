//! Finds a table's separator and its header.

use std::collections::BTreeMap;

use super::records::{Record, records};
use crate::rows::column_name;

/// The layout is found from this many records.
const SAMPLED: usize = 200;
/// At most this many lines of title stand above a header.
const TITLE_LINES: usize = 10;
/// No text holds this, so cutting at it gives one column.
const NO_SEPARATOR: u8 = 0;

/// How a file looks when it is cut at one separator.
pub struct Layout {
    pub separator: u8,
    /// The records above the header.
    pub titles: usize,
    /// Whether the header has a space after each separator.
    pub is_padded: bool,
    merit: Merit,
}

/// In the order of their weight.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Merit {
    names_a_wanted_column: bool,
    has_several_columns: bool,
    fitting_rows: usize,
}

impl Layout {
    /// The best one. `separators` has the likeliest first, and `is_wanted` tells the columns that
    /// the prompt is made from.
    pub fn find(text: &str, separators: &[u8], is_wanted: &dyn Fn(&str) -> bool) -> Option<Self> {
        let separators = separators.iter().copied().chain([NO_SEPARATOR]);
        let layouts = separators.rev().filter_map(|separator| Self::of(text, separator, is_wanted));
        layouts.max_by_key(|layout| layout.merit)
    }

    fn of(text: &str, separator: u8, is_wanted: &dyn Fn(&str) -> bool) -> Option<Self> {
        let sample: Vec<Record> = records(text, separator).take(SAMPLED).collect();
        let by_name = header_by_name(&sample, is_wanted);
        let titles = by_name.unwrap_or_else(|| header_by_shape(&sample));
        let (header, rows) = sample.get(titles..)?.split_first()?;
        let fits = |row: &&Record| (row.width()..=row.cells.len()).contains(&header.width());
        let merit = Merit {
            names_a_wanted_column: by_name.is_some(),
            has_several_columns: header.cells.len() > 1,
            fitting_rows: rows.iter().filter(fits).count(),
        };
        Some(Self { separator, titles, is_padded: header.is_padded(), merit })
    }
}

/// The first record that names a wanted column, and has only titles above it.
fn header_by_name(sample: &[Record], is_wanted: &dyn Fn(&str) -> bool) -> Option<usize> {
    let filled = |at: usize| sample[at].filled().count();
    let is_below_titles = |at: usize| {
        (0..at).all(|above| filled(above) == 1 || filled(above) < filled(at))
            && (at == 0 || sample[at].filled().all(is_name))
    };
    let headers = (0..sample.len().min(TITLE_LINES + 1)).filter(|&at| {
        sample[at].filled().any(|cell| is_wanted(&column_name(cell))) && is_below_titles(at)
    });
    // A title may be the very name of a column.
    headers.min_by_key(|&at| filled(at) == 1)
}

fn header_by_shape(sample: &[Record]) -> usize {
    let mut counts = BTreeMap::<usize, usize>::new();
    sample.iter().for_each(|record| *counts.entry(record.cells.len()).or_default() += 1);
    let commonest =
        counts.into_iter().max_by_key(|&(_, count)| count).map_or(0, |(cells, _)| cells);
    let width = commonest.min(sample.iter().map(Record::width).max().unwrap_or(0));
    // A title fills one cell, or a few of many. Anything fuller is taken for the header, so that
    // a header which is merely too short gives an error, and no row is passed over for it.
    let is_title = |record: &&Record| width > 1 && record.filled().count() <= width / 2;
    let titles = sample.iter().take(TITLE_LINES).take_while(is_title).count();
    let is_header =
        |record: &Record| record.filled().count() > width / 2 && record.filled().all(is_name);
    if sample.get(titles).is_some_and(is_header) { titles } else { 0 }
}

/// Names are short, and are neither numbers nor sentences.
fn is_name(cell: &str) -> bool {
    cell.split_whitespace().count() <= 5
        && cell.parse::<f64>().is_err()
        && !cell.ends_with(['.', '!'])
}
