//! Reads the episodes of a run, and notices any that are missing.

use std::path::Path;

use inoculate_core::Problem;
use inoculate_records::{
    metrics::Summary,
    store::{self, EPISODES, Manifest, SUMMARY, StoredCase},
};

use crate::shard::Shard;

/// The cases of `shard` that `folder` holds so far, if any.
pub fn cases_so_far(
    folder: &Path,
    shard: Shard,
) -> Result<impl Iterator<Item = Result<StoredCase, Problem>> + use<>, Problem> {
    let path = folder.join(EPISODES);
    let cases = path.exists().then(|| store::read_cases(folder)).transpose()?;
    Ok((0..).zip(cases.into_iter().flatten()).map(move |(nth, case)| {
        let case = case?;
        let expected = shard.nth(nth);
        match &case.0[0] {
            // A twin lists the attacks too, which tells it from an episode of a scenario with none.
            first
                if first.episode != expected || (!first.attacked && !first.attacks.is_empty()) =>
            {
                Err(lacks(&path, expected))
            }
            _ => Ok(case),
        }
    }))
}

/// The cases of the run in `folder`. If it is finished, they must be all that its summary counts.
pub fn cases(
    folder: &Path,
) -> Result<impl Iterator<Item = Result<StoredCase, Problem>> + use<>, Problem> {
    // For the error, if this is no run.
    store::read_cases(folder).map(drop)?;
    let manifest = Manifest::around(folder).ok();
    let shard =
        manifest.and_then(|manifest| manifest.option("shard").parse().ok()).unwrap_or(Shard::WHOLE);
    let summary = folder.join(SUMMARY).exists().then(|| Summary::read(folder)).transpose()?;
    let counted = summary.map_or(0, |summary| summary.episodes);
    let path = folder.join(EPISODES);
    let mut cases = cases_so_far(folder, shard)?.fuse();
    Ok((0..).map_while(move |nth| {
        cases.next().or_else(|| (nth < counted).then(|| Err(lacks(&path, shard.nth(nth)))))
    }))
}

fn lacks(path: &Path, episode: u64) -> Problem {
    Problem::bad_input(format!("{} lacks episode {episode}", path.display()))
}
