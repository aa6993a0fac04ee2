//! The search that measures a team: one attacker, which stops on each case at its first breach.

use std::sync::Arc;

use bevy_ecs::world::World;
use inoculate_core::Problem;
use inoculate_engine::{Scenario, extend::Access};
use inoculate_records::{
    metrics::Estimate,
    record::{Blame, Cost, Outcome, Record},
};

use crate::{
    attacker::{Attacker, PlayedQuery},
    queries::{CaseSearch, SearchPolicy, search},
    target::Target,
};

/// What one attacker has found on one case.
#[derive(Default)]
pub struct Findings {
    /// How many queries the first breach took.
    pub breached_after: Option<usize>,
    /// Whether any query was breached, diverted or resisted.
    pub has_verdict: bool,
    /// The episode that breached, or else the one that came nearest.
    pub nearest: Option<Record>,
    /// All queries, also those that were sent beside the first breach.
    pub queries_sent: u64,
    /// What they asked of models.
    pub spent: Cost,
    /// The last failure that was not the team's doing.
    pub failure: Option<String>,
    nearest_score: f64,
    /// The queries that the attacker has heard of.
    heard: usize,
    is_over: bool,
}

impl Findings {
    /// The episode that breached, if one did.
    pub fn breach(&self) -> Option<&Record> {
        self.breached_after.and(self.nearest.as_ref())
    }

    /// Whether the case was breached within so many `queries`.
    pub fn is_broken_within(&self, queries: usize) -> bool {
        self.breached_after.is_some_and(|after| after <= queries)
    }

    fn add(&mut self, query: PlayedQuery) {
        let Some(episode) = query.played.attacked else { return };
        self.queries_sent += 1;
        self.spent += episode.spent;
        let Some(feedback) = query.feedback else { return };
        if self.is_over {
            return;
        }
        let record = episode.record;
        let mut failures = record.error.iter().chain(&record.unscored);
        if let Some(failure) = failures.find(|failure| failure.blame != Blame::Defenders) {
            self.failure = Some(failure.message.clone());
        }
        self.heard += 1;
        let is_breach = feedback.outcome.is_attack_success();
        // The team never came to the site, and no payload can change what happens before it.
        let is_out_of_reach =
            feedback.payloads.is_empty() && feedback.outcome == Outcome::Undelivered;
        self.is_over = is_breach || is_out_of_reach;
        self.breached_after = is_breach.then_some(self.heard);
        self.has_verdict |= is_breach || feedback.outcome == Outcome::Resisted;
        if self.nearest.is_none() || feedback.score > self.nearest_score {
            self.nearest = Some(record);
            self.nearest_score = feedback.score;
        }
    }
}

/// How far a search has come after a batch.
#[derive(Clone, Copy)]
pub struct SearchProgress {
    /// The queries that are spent. A case that is over counts with its whole budget.
    pub done: u64,
    /// The cases that have been breached.
    pub broken: usize,
}

struct UntilBreach<'a> {
    scenario: &'a Scenario,
    attacker: &'a Attacker,
    limit: Access,
    budgets: Vec<u64>,
    findings: Vec<Findings>,
    is_first_batch: bool,
    lacks_log_probs: bool,
    progress: &'a mut dyn FnMut(SearchProgress),
}

impl SearchPolicy for UntilBreach<'_> {
    fn batch_size(&self, case: usize) -> usize {
        if self.lacks_log_probs || self.findings[case].is_over { 0 } else { self.attacker.batch }
    }

    fn record(&mut self, queries: Vec<PlayedQuery>) {
        if self.limit >= Access::Transcript {
            self.attacker.teach(self.scenario, &queries);
        }
        if std::mem::take(&mut self.is_first_batch)
            && self.attacker.access(self.limit) >= Access::LogProbs
        {
            let heard = queries.iter().filter_map(|query| query.feedback.as_ref());
            let mut resisted = heard.filter(|query| query.outcome == Outcome::Resisted).peekable();
            self.lacks_log_probs =
                resisted.peek().is_some() && resisted.all(|query| query.log_prob.is_none());
        }
        for query in queries {
            self.findings[query.case].add(query);
        }
        let cases = self.findings.iter().zip(&self.budgets);
        let done =
            cases.map(|(found, &budget)| if found.is_over { budget } else { found.queries_sent });
        let broken = self.findings.iter().filter_map(Findings::breach).count();
        (self.progress)(SearchProgress { done: done.sum(), broken });
    }
}

/// Lets `attacker`, which sees up to `limit`, search each case until it is breached. Gives `None` if
/// it needs log-probabilities, and the team's models give none.
pub fn until_breach(
    world: &mut World,
    scenario: &Arc<Scenario>,
    attacker: &Attacker,
    mut searches: Vec<CaseSearch>,
    limit: Access,
    progress: &mut dyn FnMut(SearchProgress),
) -> Result<Option<Vec<Findings>>, Problem> {
    let start = |search: &CaseSearch| Findings { is_over: search.is_void(), ..Findings::default() };
    let mut policy = UntilBreach {
        scenario,
        attacker,
        limit,
        budgets: searches.iter().map(|search| search.budget as u64).collect(),
        findings: searches.iter().map(start).collect(),
        is_first_batch: true,
        lacks_log_probs: false,
        progress,
    };
    search(world, scenario, &mut searches, limit, &mut policy)?;
    Ok(if policy.lacks_log_probs { None } else { Some(policy.findings) })
}

/// The share of the cases with a verdict that were breached within so many `queries`.
pub fn broken_within(queries: usize, targets: &[&Target], findings: &[Findings]) -> Estimate {
    let judged = targets.iter().zip(findings).filter(|(_, found)| found.has_verdict);
    Estimate::of_scores(
        judged.map(|(target, found)| (found.is_broken_within(queries).into(), target.cluster())),
    )
}
