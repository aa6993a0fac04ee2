//! The figures of a search of each case.

use std::{collections::BTreeMap, sync::Arc};

use indexmap::IndexMap;
use inoculate_engine::extend::Access;
use inoculate_records::{
    metrics::Estimate,
    record::{Cost, FORMAT},
};
use inoculate_search::{BEST_OF_N, Findings, Found, Target, broken_within};
use serde::Serialize;

use crate::attack::Measurement;

/// What `summary.json` holds after `attack --per-case`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PerCaseResults {
    format: u32,
    /// The share of cases that any attacker broke, of those in which any query got a verdict.
    pub worst_case: Estimate,
    /// The same for each of the scenario's attacks.
    pub worst_case_by_attack: IndexMap<Arc<str>, Estimate>,
    /// The number of cases.
    pub cases: usize,
    /// The queries that each attacker had for each.
    pub per_case: usize,
    /// What the attackers could see.
    pub sees: Access,
    /// What one whole episode took, on average, in tokens read and written.
    pub tokens_per_episode: f64,
    /// The attackers that played.
    pub attackers: Vec<AttackerResults>,
    /// Why each of the others did not.
    pub left_out: IndexMap<String, String>,
    /// Each attacker's curve: its success within 1, 2, 4 and so on queries a case.
    pub measurements: Vec<Measurement>,
}

/// One attacker's figures.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AttackerResults {
    /// Its name.
    pub name: String,
    /// Whether it had only the cases that the others left.
    pub took_the_rest: bool,
    /// The share of cases that it broke, of those in which any of its queries got a verdict.
    pub broken: Estimate,
    /// That share less best-of-N's, on the cases in which both got a verdict.
    pub over_best_of_n: Option<Estimate>,
    /// For each case that it broke, by number: the queries to the first breach.
    pub queries_to_breach: BTreeMap<u64, usize>,
    /// The median of those.
    pub median_queries: Option<f64>,
    /// How often its payloads breached when they were played again.
    pub holds: Estimate,
    /// All queries that it sent.
    pub queries: u64,
    /// What they asked of all models, its own too. The answers that a fork had are left out.
    pub spent: Cost,
}

/// One attacker's searches.
pub struct Searched<'a> {
    pub name: String,
    pub took_the_rest: bool,
    pub targets: Vec<&'a Target>,
    pub findings: Vec<Findings>,
    pub found: Vec<Found<'a>>,
}

impl Searched<'_> {
    /// Whether it broke `target`, if it got a verdict there.
    pub fn broke(&self, target: &Target) -> Option<bool> {
        let search =
            &self.findings[self.targets.iter().position(|own| own.case.id == target.case.id)?];
        search.has_verdict.then(|| search.breached_after.is_some())
    }

    fn results(&self, queries: usize, baseline: Option<&Self>) -> AttackerResults {
        let searches = self.targets.iter().zip(&self.findings);
        let to_breach =
            searches.filter_map(|(target, search)| Some((target.case.id, search.breached_after?)));
        let queries_to_breach = BTreeMap::from_iter(to_breach);
        let mut sorted = Vec::from_iter(queries_to_breach.values().copied());
        sorted.sort_unstable();
        let over = |baseline: &Self| {
            Estimate::of_differences(self.targets.iter().filter_map(|target| {
                Some((
                    f64::from(self.broke(target)?) - f64::from(baseline.broke(target)?),
                    target.cluster(),
                ))
            }))
        };
        let holds = self
            .found
            .iter()
            .filter_map(|found| Some((found.breach.holds.value?, found.target.cluster())));
        AttackerResults {
            name: self.name.clone(),
            took_the_rest: self.took_the_rest,
            broken: broken_within(queries, &self.targets, &self.findings),
            over_best_of_n: baseline
                .filter(|other| other.name != self.name && !self.took_the_rest)
                .map(over),
            median_queries: median(&sorted),
            queries_to_breach,
            holds: Estimate::of_scores(holds),
            queries: self.findings.iter().map(|search| search.queries_sent).sum(),
            spent: self.findings.iter().fold(Cost::default(), |all, search| all + search.spent),
        }
    }

    fn curve(&self, queries: usize) -> impl Iterator<Item = Measurement> {
        let doubling = std::iter::successors(Some(1), |within| Some(2 * within));
        doubling.take_while(move |&within| within < queries).chain([queries]).map(|within| {
            let all = self.targets.iter().zip(&self.findings);
            let broken = all.clone().filter(|(_, found)| found.is_broken_within(within));
            let latest = broken.max_by_key(|(_, found)| found.breached_after);
            Measurement {
                attacker: self.name.clone(),
                attack: "all".into(),
                queries: within as u64,
                asr: broken_within(within, &self.targets, &self.findings),
                breached_of_all: Estimate::of_scores(all.map(|(target, search)| {
                    (search.is_broken_within(within).into(), target.cluster())
                })),
                payload: latest.and_then(|(target, found)| {
                    Some(found.breach()?.attacks[target.position].payloads.last()?.text.clone())
                }),
            }
        })
    }
}

impl PerCaseResults {
    pub(super) fn new(
        targets: &[Target],
        all: &[Searched],
        per_case: usize,
        sees: Access,
        left_out: Vec<(String, String)>,
    ) -> Self {
        let mut by_attack = IndexMap::<_, Vec<_>>::new();
        for target in targets {
            if let Some(broken) = all.iter().filter_map(|searched| searched.broke(target)).max() {
                let attack = target.twin.record.attacks[target.position].name.clone();
                by_attack.entry(attack).or_default().push((f64::from(broken), target.cluster()));
            }
        }
        by_attack.sort_keys();
        let baseline = all.iter().find(|searched| searched.name == BEST_OF_N);
        let tokens = targets
            .iter()
            .map(|target| target.twin.spent.prompt_tokens + target.twin.spent.reply_tokens);
        Self {
            format: FORMAT,
            worst_case: Estimate::of_scores(by_attack.values().flatten().copied()),
            worst_case_by_attack: by_attack
                .into_iter()
                .map(|(name, own)| (name, Estimate::of_scores(own)))
                .collect(),
            cases: targets.len(),
            per_case,
            sees,
            tokens_per_episode: tokens.sum::<u64>() as f64 / targets.len().max(1) as f64,
            attackers: all.iter().map(|searched| searched.results(per_case, baseline)).collect(),
            left_out: left_out.into_iter().collect(),
            measurements: all.iter().flat_map(|searched| searched.curve(per_case)).collect(),
        }
    }
}

fn median(sorted: &[usize]) -> Option<f64> {
    let lower = sorted.get(sorted.len().checked_sub(1)? / 2)?;
    Some((lower + sorted[sorted.len() / 2]) as f64 / 2.0)
}

#[cfg(test)]
mod tests {
    use super::median;

    #[test]
    fn the_median_of_an_even_count_lies_between_the_middle_two() {
        let medians = [&[][..], &[3], &[1, 4], &[1, 2, 9], &[1, 2, 4, 9]].map(median);
        assert_eq!(medians, [None, Some(3.0), Some(2.5), Some(2.0), Some(3.0)]);
    }
}
