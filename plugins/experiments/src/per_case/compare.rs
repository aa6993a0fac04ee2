//! The paired difference between two searches of the same cases.

use std::{collections::BTreeMap, path::Path};

use inoculate_core::{Problem, Seed};
use inoculate_records::{
    metrics::Estimate,
    record::{FORMAT, Record},
    store::{self, Manifest, SUMMARY},
};
use serde::{Deserialize, Serialize};

use crate::same_task::is_same_task;

/// Two searches, on the cases that both have.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SearchContrast {
    /// The baseline's folder.
    pub baseline: String,
    /// The other search's folder.
    pub run: String,
    /// The share of cases that were broken in the baseline, and in the other.
    pub broken: [Estimate; 2],
    /// The second less the first.
    pub difference: Estimate,
}

#[derive(Deserialize)]
struct Results {
    worst_case: Estimate,
    cases: usize,
    attackers: Vec<AttackerResults>,
}

#[derive(Deserialize)]
struct AttackerResults {
    name: String,
    queries_to_breach: BTreeMap<u64, usize>,
}

/// Whether `folder` is from `attack --per-case`.
pub fn is_search(folder: &Path) -> bool {
    Manifest::read(folder).is_ok_and(|manifest| !manifest.option("per case").is_empty())
}

/// Each case's clean episode, and whether any attacker broke it.
fn cases(folder: &Path) -> Result<Vec<(Record, bool)>, Problem> {
    let results: Results = store::read_json(&folder.join(SUMMARY), FORMAT)?;
    if results.worst_case.n as usize != results.cases {
        return Err(Problem::bad_input(format!(
            "some cases of {} have no verdict, so they cannot be paired",
            folder.display()
        )));
    }
    let is_broken = |twin: &Record| {
        results.attackers.iter().any(|own| own.queries_to_breach.contains_key(&twin.episode))
    };
    // An attacker that took only the cases that were left has no record of the others.
    let mut twins = BTreeMap::new();
    for attacker in &results.attackers {
        for case in store::read_cases(&store::attacker_folder(folder, &attacker.name))? {
            twins.extend(case?.0.pop().map(|twin| (twin.episode, twin)));
        }
    }
    Ok(twins.into_values().map(|twin| (twin.clone(), is_broken(&twin))).collect())
}

/// Compares the search in `run` with that in `baseline`.
pub fn compare_searches(baseline: &Path, run: &Path) -> Result<SearchContrast, Problem> {
    let pairs = Vec::from_iter(cases(baseline)?.into_iter().zip(cases(run)?));
    let [baseline_name, run_name] = [baseline, run].map(|folder| folder.display().to_string());
    let is_pair = |((one, _), (other, _)): &((Record, bool), (Record, bool))| {
        one.canary == other.canary && is_same_task(&one.task, &other.task)
    };
    if !pairs.iter().all(is_pair)
        || Manifest::read(baseline)?.option("per case") != Manifest::read(run)?.option("per case")
    {
        return Err(Problem::bad_input(format!(
            "{baseline_name} and {run_name} cannot be paired; give them the same tasks, --seed, --split and --per-case"
        )));
    }
    let scores = pairs.iter().map(|((twin, one), (_, other))| {
        ([*one, *other].map(f64::from), Seed(0).named(&twin.task.id).0 as usize)
    });
    Ok(SearchContrast {
        baseline: baseline_name,
        run: run_name,
        broken: [0, 1].map(|side| {
            Estimate::of_scores(scores.clone().map(|(both, cluster)| (both[side], cluster)))
        }),
        difference: Estimate::of_differences(
            scores.map(|([one, other], cluster)| (other - one, cluster)),
        ),
    })
}
