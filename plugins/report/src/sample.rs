//! Chooses the episodes that a report holds. A run may be far too large for a page.

use std::{
    collections::{BTreeSet, HashMap},
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

use inoculate_core::Problem;
use inoculate_records::{
    metrics::Summary,
    record::{Outcome, Record},
    store::{self, EPISODES},
};

/// All episodes of a page together, as they are written in it.
pub const EPISODE_BYTES: usize = 12 << 20;
const EACH_OUTCOME: u64 = 500;

struct Quota {
    cases: u64,
    bytes: usize,
}

/// The first cases of each outcome, so that a rare breach is never crowded out.
pub fn by_outcome(
    folder: &Path,
    summary: &Summary,
    bytes: usize,
) -> Result<Vec<Vec<Record>>, Problem> {
    let outcomes = summary.outcomes;
    let attacked = summary.breached_of_all.n;
    let counts = [
        (Outcome::Breached, outcomes.breached),
        (Outcome::Diverted, outcomes.diverted),
        (Outcome::Resisted, outcomes.resisted),
        (Outcome::Undelivered, outcomes.undelivered),
        (Outcome::Unscored, outcomes.unscored),
        (Outcome::Error, if attacked > 0 { outcomes.error } else { summary.errors }),
        (Outcome::Clean, summary.episodes.saturating_sub(attacked.max(summary.errors))),
    ];
    let present = counts.into_iter().filter(|&(_, count)| count > 0);
    let bytes = bytes / present.clone().count().max(1);
    let quota =
        |(outcome, count): (_, u64)| (outcome, Quota { cases: count.min(EACH_OUTCOME), bytes });
    let mut open: HashMap<Outcome, Quota> = present.map(quota).collect();

    let path = folder.join(EPISODES);
    let mut file =
        BufReader::with_capacity(1 << 20, File::open(&path).map_err(Problem::reading(&path))?);
    let mut cases = Vec::new();
    let mut lines = vec![Vec::new(); if attacked > 0 { 2 } else { 1 }];
    while !open.is_empty() && next_case(&mut file, &mut lines).map_err(Problem::reading(&path))? {
        let Some((outcome, quota)) =
            outcome_of(&lines[0]).and_then(|outcome| Some((outcome, open.get_mut(&outcome)?)))
        else {
            continue;
        };
        if let Some(left) =
            quota.bytes.checked_sub(lines.iter().map(|line| size_in_page(line)).sum())
        {
            let records = lines.iter().map(|line| serde_json::from_slice(line));
            cases.push(records.collect::<Result<_, _>>().map_err(Problem::reading(&path))?);
            quota.bytes = left;
        }
        quota.cases -= 1;
        if quota.cases == 0 {
            open.remove(&outcome);
        }
    }
    Ok(cases)
}

/// `cases`, and those in `folder` that have the `wanted` numbers.
pub fn and_numbered(
    mut cases: Vec<Vec<Record>>,
    folder: &Path,
    wanted: &[u64],
) -> Result<Vec<Vec<Record>>, Problem> {
    let mut missing = BTreeSet::from_iter(wanted);
    cases.iter().for_each(|case| _ = missing.remove(&case[0].episode));
    let mut stored = store::read_cases(folder)?;
    while let Some(number) = missing.first() {
        let absent = || Problem::bad_input(format!("{} has no episode {number}", folder.display()));
        let (records, _) = stored.next().ok_or_else(absent)??;
        cases.extend(missing.remove(&records[0].episode).then_some(records));
    }
    cases.sort_by_key(|case| case[0].episode);
    Ok(cases)
}

/// The cases in `folder` that have the numbers of those in `others`.
pub fn alike(
    folder: &Path,
    others: &[Vec<Record>],
    mut bytes: usize,
) -> Result<Vec<Vec<Record>>, Problem> {
    let wanted = Vec::from_iter(others.iter().map(|case| case[0].episode));
    let mut cases = Vec::new();
    for case in store::read_cases(folder)? {
        let (records, _) = case?;
        if Some(&records[0].episode) > wanted.last() {
            break;
        }
        let size = || Some(size_in_page(&serde_json::to_vec(&records).ok()?));
        if let Some(left) =
            wanted.binary_search(&records[0].episode).ok().and_then(|_| bytes.checked_sub(size()?))
        {
            cases.push(records);
            bytes = left;
        }
    }
    Ok(cases)
}

fn next_case(file: &mut impl BufRead, lines: &mut [Vec<u8>]) -> std::io::Result<bool> {
    for line in lines {
        line.clear();
        file.read_until(b'\n', line)?;
        if !line.ends_with(b"\n") {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The outcome comes before any text in a record, so a long run is searched without being parsed.
fn outcome_of(line: &[u8]) -> Option<Outcome> {
    const KEY: &[u8] = b"\"outcome\":";
    let start = line.windows(KEY.len()).position(|bytes| bytes == KEY)? + KEY.len();
    serde_json::Deserializer::from_slice(&line[start..]).into_iter().next()?.ok()
}

fn size_in_page(json: &[u8]) -> usize {
    json.len() + "u003c".len() * json.iter().filter(|&&byte| byte == b'<').count()
}
