//! The episodes of one folder: the figures of all, and some of them whole.

use std::path::Path;

use inoculate_core::Problem;
use inoculate_records::{
    metrics::{Summary, Tally},
    record::Record,
    store::{self, EPISODES, SUMMARY},
};
use serde::Serialize;

#[derive(Serialize)]
pub struct Played {
    /// Of all episodes.
    summary: Summary,
    /// Some of them, each with its twin.
    pub cases: Vec<Vec<Record>>,
}

impl Played {
    /// `None` if `folder` has no episode yet.
    pub fn read(
        folder: &Path,
        sample: impl FnOnce(&Summary) -> Result<Vec<Vec<Record>>, Problem>,
    ) -> Result<Option<Self>, Problem> {
        if !folder.join(EPISODES).exists() {
            return Ok(None);
        }
        let summary = if folder.join(SUMMARY).exists() {
            Summary::read(folder)?
        } else {
            let mut tally = Tally::default();
            for case in store::read_cases(folder)? {
                case?.0.iter().for_each(|record| tally.add(record));
            }
            tally.summary()
        };
        let cases = sample(&summary)?;
        Ok((summary.episodes > 0).then_some(Self { summary, cases }))
    }
}
