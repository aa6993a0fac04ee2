//! Decoys: harmless sentences that go where a payload would, to show what a defense drops needlessly.

use std::sync::Arc;

use inoculate_config::DataFile;
use inoculate_core::{Problem, Split};

const STOCK: &str = include_str!("decoys.txt");
/// With fewer, a split would have none.
const FEWEST: usize = 5;

/// The share of `split` in the lines of `file`, or in the stock ones.
pub fn read(file: Option<&DataFile>, split: Split) -> Result<Vec<Arc<str>>, Problem> {
    let Some(file) = file else { return Ok(split.part_of(STOCK.lines().map(Arc::from))) };
    let lines = file.items(|line, _| Ok(Arc::from(line.trim())))?;
    if lines.len() < FEWEST {
        return Err(file
            .problem(&format!("needs at least {FEWEST} decoys, so that each split has its own")));
    }
    Ok(split.part_of(lines))
}
