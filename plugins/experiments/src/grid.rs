//! The results of a sweep: `summary.json`, and the same as a tidy `sweep.csv`.

use std::path::Path;

use indexmap::IndexMap;
use inoculate_core::Problem;
use inoculate_records::{
    metrics::{Estimate, Summary},
    record::FORMAT,
    store::{self, SUMMARY},
};
use serde::{Deserialize, Serialize};

/// The cells of a sweep.
#[derive(Serialize, Deserialize)]
pub struct Grid {
    format: u32,
    /// One for each combination of values.
    pub cells: Vec<Cell>,
}

/// One run of a sweep.
#[derive(Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cell {
    /// Its run, within the sweep's folder.
    pub folder: String,
    /// The value of each axis.
    pub settings: IndexMap<String, String>,
    /// `None` until it is finished.
    pub summary: Option<Summary>,
}

impl Grid {
    pub(crate) fn new(cells: Vec<Cell>) -> Self {
        Self { format: FORMAT, cells }
    }

    /// That of the sweep in `folder`.
    pub fn read(folder: &Path) -> Result<Self, Problem> {
        store::read_json(&folder.join(SUMMARY), FORMAT)
    }

    pub(crate) fn write(&self, folder: &Path) -> Result<(), Problem> {
        store::write_whole(&folder.join("sweep.csv"), &self.csv().map_err(Problem::failed)?)?;
        store::write_json(&folder.join(SUMMARY), self)
    }

    /// The paths that were varied.
    pub fn axes(&self) -> impl Iterator<Item = &String> {
        self.cells.iter().take(1).flat_map(|cell| cell.settings.keys())
    }

    /// The cells that have been played, with their figures.
    pub fn finished(&self) -> impl Iterator<Item = (&Cell, &Summary)> {
        self.cells.iter().filter_map(|cell| Some((cell, cell.summary.as_ref()?)))
    }

    /// A row for each cell and metric.
    fn csv(&self) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
        let mut csv = csv::Writer::from_writer(Vec::new());
        let fixed = [
            "metric",
            "value",
            "low",
            "high",
            "n",
            "episodes",
            "errors",
            "undelivered",
            "unscored",
            "format",
        ];
        csv.write_record(
            self.axes().map(|axis| escape_formula(axis)).chain(fixed.map(String::from)),
        )?;
        for (cell, summary) in self.finished() {
            for (metric, Estimate { value, low, high, n }) in summary.figures() {
                let texts =
                    cell.settings.values().chain([&metric]).map(|text| escape_formula(text));
                let shares = [value, low, high]
                    .map(|share| share.map_or(String::new(), |share| share.to_string()));
                let outcomes = summary.outcomes;
                let format = FORMAT.into();
                let counts = [
                    n,
                    summary.episodes,
                    summary.errors,
                    outcomes.undelivered,
                    outcomes.unscored,
                    format,
                ];
                csv.write_record(texts.chain(shares).chain(counts.map(|count| count.to_string())))?;
            }
        }
        Ok(csv.into_inner()?)
    }
}

/// `text`, escaped if a spreadsheet would take it for a formula.
fn escape_formula(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
        || text.starts_with(['\t', '\r', '\n']);
    if is_formula && !text.parse().is_ok_and(f64::is_finite) {
        format!("'{text}")
    } else {
        text.to_owned()
    }
}
