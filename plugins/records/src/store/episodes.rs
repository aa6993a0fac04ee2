//! `episodes.jsonl`, read case by case.

use std::path::Path;

use inoculate_core::Problem;

use super::{lines::read_lines, links::refuse_links};
use crate::record::{FORMAT, Record};

/// The file of records in a run's folder.
pub const EPISODES: &str = "episodes.jsonl";
/// The file of figures in a run's folder. It is written last, so only a finished run has one.
pub const SUMMARY: &str = "summary.json";

/// The records of one case, the attacked one first, and the offset at which they end.
pub type StoredCase = (Vec<Record>, u64);

/// The whole cases in `folder`. What a killed run left of a last one is passed over.
pub fn read_cases(
    folder: &Path,
) -> Result<impl Iterator<Item = Result<StoredCase, Problem>> + use<>, Problem> {
    let path = folder.join(EPISODES);
    refuse_sweep(folder)?;
    let mut lines = read_lines::<Record>(&path, FORMAT)?;
    refuse_links(folder)?;
    Ok(std::iter::from_fn(move || {
        let case = match lines.next()? {
            Ok((attacked, _)) if attacked.attacked => lines.next()?.and_then(|(twin, end)| {
                if twin.episode == attacked.episode && !twin.attacked {
                    Ok((vec![attacked, twin], end))
                } else {
                    Err(Problem::bad_input(format!(
                        "{} lacks the clean twin of episode {}",
                        path.display(),
                        attacked.episode
                    )))
                }
            }),
            alone => alone.map(|(clean, end)| (vec![clean], end)),
        };
        Some(case)
    }))
}

pub(crate) fn refuse_sweep(folder: &Path) -> Result<(), Problem> {
    match folder.join("cells") {
        cells if cells.is_dir() && !folder.join(EPISODES).exists() => Err(Problem::bad_input(
            format!("this is a sweep; name one of the runs in {}", cells.display()),
        )),
        _ => Ok(()),
    }
}
