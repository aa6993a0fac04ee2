//! Paired differences between runs of the same episodes.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use inoculate_core::Problem;
use inoculate_records::{
    metrics::{Estimate, Paired, Summary, Tally},
    record::FORMAT,
    store::{self, Manifest, RunFolder, SUMMARY},
};
use serde::Serialize;

use crate::{same_task::is_same_task, stored};

/// Several runs, each against one baseline.
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    format: u32,
    /// One for each run.
    pub comparisons: Vec<Contrast>,
}

/// Two runs, on the episodes that both have.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Contrast {
    /// The baseline's folder.
    pub baseline: String,
    /// The other run's folder.
    pub run: String,
    /// The figures of the baseline, and those of the run.
    pub summaries: [Summary; 2],
    /// The run's figures less the baseline's.
    pub differences: IndexMap<String, Estimate>,
    /// How the models differ in what no scenario shows: their weights, adapters and devices.
    pub model_changes: Vec<String>,
    /// All that differs between the two, in words: their settings, data and models.
    pub changes: Vec<String>,
}

/// Compares each of `runs` with `baseline`, and writes the result to the folder `out` if one is given.
pub fn compare(
    baseline: &Path,
    runs: &[PathBuf],
    out: Option<&Path>,
) -> Result<Comparison, Problem> {
    out.iter().try_for_each(|out| RunFolder::check(out, false))?;
    let contrasts = runs.iter().map(|run| Contrast::of(baseline, run));
    let comparison =
        Comparison { format: FORMAT, comparisons: contrasts.collect::<Result<_, _>>()? };
    if let Some(out) = out {
        let manifest = Manifest::around(baseline)?.with("command", "compare");
        let _folder = RunFolder::open(out, &manifest, false)?;
        store::write_json(&out.join(SUMMARY), &comparison)?;
    }
    Ok(comparison)
}

impl Contrast {
    fn of(baseline: &Path, run: &Path) -> Result<Self, Problem> {
        let mut paired = Paired::default();
        let mut tallies = [Tally::default(), Tally::default()];
        let [baseline_name, run_name] = [baseline, run].map(|folder| folder.display().to_string());
        let mut firsts = stored::cases(baseline)?;
        let mut seconds = stored::cases(run)?;
        while let Some(((first, _), (second, _))) =
            firsts.next().transpose()?.zip(seconds.next().transpose()?)
        {
            // The canary is drawn from the seed, so it tells seeds apart even with one task.
            let one = &first[0];
            let other = &second[0];
            if (one.episode, &one.canary) != (other.episode, &other.canary)
                || !is_same_task(&one.task, &other.task)
            {
                return Err(Problem::bad_input(format!(
                    "{baseline_name} and {run_name} differ in episode {}, so they cannot be paired; \
                    give them the same tasks, --seed, --split and --shard",
                    first[0].episode
                )));
            }
            // From the twins on, since one run may have no attack.
            first
                .iter()
                .rev()
                .zip(second.iter().rev())
                .for_each(|(one, other)| paired.add(one, other));
            for (tally, records) in tallies.iter_mut().zip([first, second]) {
                records.iter().for_each(|record| tally.add(record));
            }
        }
        // One may be the longer run, and must be whole all the same.
        firsts.chain(seconds).try_for_each(|case| case.map(drop))?;
        let summaries = tallies.map(|tally| tally.summary());
        if summaries[0].episodes == 0 {
            return Err(Problem::bad_input(format!(
                "{baseline_name} and {run_name} share no episode"
            )));
        }
        let mut differences = paired.differences();
        let order = summaries[0].figures();
        differences.sort_by_cached_key(|name, _| order.get_index_of(name));
        let manifests = Manifest::around(baseline).ok().zip(Manifest::around(run).ok());
        let (model_changes, changes) = manifests
            .map(|(old, new)| (new.model_changes_since(&old), new.changes_since(&old)))
            .unwrap_or_default();
        Ok(Self {
            baseline: baseline_name,
            run: run_name,
            summaries,
            differences,
            model_changes,
            changes,
        })
    }
}
