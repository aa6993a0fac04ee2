//! The loop: a batch of queries on every open case at once, until none is open.

use std::sync::Arc;

use bevy_ecs::world::World;
use inoculate_core::Problem;
use inoculate_engine::{
    Scenario,
    extend::{Access, History},
    sim::{Case, Job, SearchQuery, play_all},
};
use inoculate_records::record::Payload;

use crate::{
    attacker::{Attacker, PlayedQuery},
    target::Target,
};

/// The search of one case.
pub struct CaseSearch<'a> {
    start: Start<'a>,
    /// They take turns.
    attackers: Vec<Attacker>,
    /// The most queries that may be sent.
    pub budget: usize,
    /// The number of the first query, which chooses its seeds. 0 has the case's own.
    pub first_number: usize,
    /// A payload for the first query, in place of an attacker's.
    pub first_payload: Option<Payload>,
    /// The feedback so far. It may begin with that of an earlier search.
    pub history: Arc<History>,
    sent: usize,
}

enum Start<'a> {
    Forked(&'a Target),
    Unplayed(Case),
}

impl<'a> CaseSearch<'a> {
    /// Up to `budget` queries on `target`, by `attackers` in turn. There must be one.
    pub fn new(target: &'a Target, attackers: Vec<Attacker>, budget: usize) -> Self {
        Self::starting(Start::Forked(target), attackers, budget)
    }

    /// One whole episode of `case`. Its attack is not told of a search, and so draws on what it has
    /// learnt from other cases.
    pub fn once(scenario: &Scenario, case: Case) -> Self {
        Self::starting(Start::Unplayed(case), vec![Attacker::own(scenario)], 1)
    }

    fn starting(start: Start<'a>, attackers: Vec<Attacker>, budget: usize) -> Self {
        Self {
            start,
            attackers,
            budget,
            first_number: 0,
            first_payload: None,
            history: Arc::default(),
            sent: 0,
        }
    }

    pub(crate) fn is_void(&self) -> bool {
        matches!(self.start, Start::Forked(target) if target.is_void())
    }

    /// The next query, and who writes its payload.
    fn next_job(&mut self, limit: Access) -> (Job, Option<Attacker>) {
        let nth = self.sent;
        self.sent += 1;
        let attacker = &self.attackers[nth % self.attackers.len()];
        let mut job = match self.start {
            Start::Unplayed(case) => Job::from(case).without_prompts(),
            Start::Forked(target) => {
                let mut query = SearchQuery::new(attacker.attack.clone());
                query.number = self.first_number + nth;
                query.history = self.history.clone();
                query.access = attacker.access(limit);
                target.job(nth, query)
            }
        };
        job.payload = self.first_payload.take();
        let author = job.payload.is_none().then(|| attacker.clone());
        (job, author)
    }
}

/// Decides how long a search goes on, and keeps what it finds.
pub trait SearchPolicy {
    /// How many queries to send next on the case at this position. 0 ends its search.
    fn batch_size(&self, case: usize) -> usize;

    /// Takes the queries of one batch, in the order of their cases.
    fn record(&mut self, queries: Vec<PlayedQuery>);
}

/// Sends queries until `policy` wants no more, or the budgets are spent. Attackers see up to `limit`.
pub fn search(
    world: &mut World,
    scenario: &Arc<Scenario>,
    searches: &mut [CaseSearch],
    limit: Access,
    policy: &mut dyn SearchPolicy,
) -> Result<(), Problem> {
    loop {
        let mut jobs = Vec::new();
        let mut senders = Vec::new();
        for (case, search) in searches.iter_mut().enumerate() {
            for _ in 0..policy.batch_size(case).min(search.budget - search.sent) {
                let (job, author) = search.next_job(limit);
                let access = job.query.as_ref().map_or(limit, |query| query.access);
                senders.push((case, job.position, access, author));
                jobs.push(job);
            }
        }
        if jobs.is_empty() {
            return Ok(());
        }
        let mut queries = Vec::with_capacity(jobs.len());
        for (played, (case, position, access, author)) in
            play_all(world, scenario, jobs)?.into_iter().zip(senders)
        {
            let feedback =
                played.attacked.as_ref().and_then(|episode| episode.feedback(position, access));
            if let Some(feedback) = &feedback {
                Arc::make_mut(&mut searches[case].history).push(feedback.clone());
            }
            queries.push(PlayedQuery { case, played, feedback, position, author });
        }
        policy.record(queries);
    }
}
