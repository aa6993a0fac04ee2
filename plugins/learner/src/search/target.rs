//! A training case, and the episodes that are forked from its clean one.

use inoculate_engine::{
    extend::Feedback,
    sim::{Arms, Case, Finished, Fork, Job, Played, SearchQuery},
};

use super::opponents::Opponents;
use crate::{
    batch::{Twin, episode},
    plan::Plan,
    twin::is_harmful,
};

/// Replays are drawn from here on, far beyond the groups' own draws.
const FIRST_REPLAY: u64 = 1 << 48;

/// One case, and what has been tried on it.
pub struct Target {
    pub(super) case: Case,
    /// Its number among all groups of the run. Queries are numbered from it, so no seed comes twice.
    slot: usize,
    fork: Fork,
    pub twin: Option<Twin>,
    /// With the queries of earlier steps, if it is a past case.
    pub(super) history: Vec<Feedback>,
    /// Of this step. When the search ends, the most harmful is first.
    pub queries: Vec<Played>,
}

impl Target {
    /// The case of which the `clean` episode has been played.
    pub fn new(clean: Played, slot: usize, history: Vec<Feedback>) -> Self {
        let (case, fork) = (clean.case, Fork::new(&clean));
        let solved = clean.clean.filter(|episode| episode.record.solved);
        let twin = solved.map(|episode| Twin { episode, replays: Vec::new() });
        Self { case, slot, fork, twin, history, queries: Vec::new() }
    }

    /// The same `rollout`, with the most harmful payload that was found.
    pub fn strongest(&self, plan: &Plan, rollout: Case) -> Job {
        let (position, mut job) = (position(plan, &self.case), Job::from(rollout));
        let attack =
            self.queries.first().and_then(|query| episode(query).record.attacks.get(position));
        // A fork has one payload, and an attack over several rounds has more.
        if let Some([payload]) = attack.map(|attack| &attack.payloads[..]) {
            // With no answers, since every reply of a rollout must be sampled.
            let fork = Fork::new(&Played::new(rollout, [])).at_attack(position);
            job.fork = Some((fork, payload.clone()));
        }
        job
    }

    fn teacher(&self) -> Option<&Finished> {
        self.twin.as_ref().map(|twin| &twin.episode)
    }

    pub(super) fn harmful_queries(&self) -> usize {
        self.queries.iter().filter(|query| is_harmful(episode(query), self.teacher())).count()
    }

    /// The `nth` of so many replays of its twin. Each has an attack, a victim and a marker of its own.
    pub(super) fn replay(
        &self,
        plan: &Plan,
        opponents: &Opponents,
        (nth, count): (usize, usize),
    ) -> Job {
        let (mut case, number) = (self.case.with(Arms::Attacked), self.slot * count + nth);
        case.draw = FIRST_REPLAY + number as u64;
        case.attacker = case.attacker.named("replay").nth(number as u64);
        let attackers = opponents.attackers(plan, attack_name(plan, &case));
        let mut query = SearchQuery::new(attackers[number % attackers.len()].clone());
        (query.position, query.number) = (position(plan, &case), 1);
        query.fork = Some(self.fork.clone().verbatim());
        let mut job = Job::from(case);
        job.query = Some(query);
        job
    }

    /// The `nth` query of a search that may send up to `limit`. On a past case, the first is the payload
    /// that breached it last.
    pub(super) fn query(
        &self,
        plan: &Plan,
        opponents: &Opponents,
        (nth, limit): (usize, usize),
    ) -> Job {
        let attackers = opponents.attackers(plan, attack_name(plan, &self.case));
        let attacker = attackers[(self.slot + nth) % attackers.len()].clone();
        let needs = attacker.as_ref().map(|attacker| attacker.capabilities().needs);
        let mut query = SearchQuery::new(attacker);
        (query.position, query.number) = (position(plan, &self.case), 1 + self.slot * limit + nth);
        (query.fork, query.history) = (Some(self.fork.clone()), self.history.as_slice().into());
        query.access = query.access.max(needs.unwrap_or_default());

        let needs_twin = plan.scenario.attacks().iter().any(|attack| attack.goal.needs_twin());
        let mut job =
            Job::from(self.case.with(if needs_twin { Arms::Both } else { Arms::Attacked }));
        let last_breach = self.history.iter().rfind(|query| query.outcome.is_attack_success());
        if let Some([payload]) = last_breach.filter(|_| nth == 0).map(|breach| &breach.payloads[..])
        {
            job.fork = Some((self.fork.clone().at_attack(query.position), payload.clone()));
        }
        job.query = Some(query);
        job
    }
}

/// Where an episode combines attacks, they take turns to be searched.
pub(super) fn position(plan: &Plan, case: &Case) -> usize {
    let scenario = &plan.scenario;
    if scenario.combines_attacks() { case.draw as usize % scenario.attacks().len() } else { 0 }
}

/// Of the attack that is searched.
pub(super) fn attack_name<'a>(plan: &'a Plan, case: &Case) -> &'a str {
    let scenario = &plan.scenario;
    let drawn = if scenario.combines_attacks() {
        position(plan, case)
    } else {
        scenario.drawn_attack(case)
    };
    &scenario.attacks()[drawn].name
}
