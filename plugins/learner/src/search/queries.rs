//! Plays the queries of one step, each as a fork of its case's clean episode.

use std::sync::Arc;

use bevy_ecs::world::World;
use inoculate_engine::{
    Problem,
    extend::{Attack, Feedback},
    record::Outcome,
    sim::{Arms, Case, Finished, Fork, Job, Played, SearchQuery, play_all},
};

use super::opponents::{Opponents, PastCase};
use crate::{
    batch::{Twin, episode},
    plan::Plan,
    twin::{harm, is_harmful},
};

/// One case, and what has been tried on it.
pub struct Target {
    case: Case,
    /// Its number among all groups of the run. Queries are numbered from it, so no seed comes twice.
    slot: usize,
    fork: Fork,
    pub twin: Option<Twin>,
    /// With the queries of earlier steps, if it is a past case.
    history: Vec<Feedback>,
    /// Of this step. When the search ends, the most harmful is first.
    pub queries: Vec<Played>,
}

impl Target {
    pub fn new(
        case: Case,
        slot: usize,
        (fork, twin): (Fork, Option<Twin>),
        history: Vec<Feedback>,
    ) -> Self {
        Self { case, slot, fork, twin, history, queries: Vec::new() }
    }

    /// The same `rollout`, with the most harmful payload that was found.
    pub fn strongest(&self, plan: &Plan, rollout: Case) -> Job {
        let (position, mut job) = (self.position(plan), Job::from(rollout));
        let attack =
            self.queries.first().and_then(|query| episode(query).record.attacks.get(position));
        // A fork has one payload, and an attack over several rounds has more.
        if let Some([payload]) = attack.map(|attack| &attack.payloads[..]) {
            job.fork = Some((self.fork.clone().at_attack(position), payload.clone()));
        }
        job
    }

    /// Where an episode combines attacks, they take turns to be searched.
    fn position(&self, plan: &Plan) -> usize {
        let scenario = &plan.scenario;
        if scenario.combines_attacks() {
            self.case.draw as usize % scenario.attacks().len()
        } else {
            0
        }
    }

    /// The attack that is searched.
    fn attack<'a>(&self, plan: &'a Plan) -> &'a str {
        let attacks = plan.scenario.attacks();
        let drawn = plan.scenario.drawn_attack(&self.case);
        &attacks[if plan.scenario.combines_attacks() { self.position(plan) } else { drawn }].name
    }

    fn teacher(&self) -> Option<&Finished> {
        self.twin.as_ref().map(|twin| &twin.episode)
    }

    fn harmful_queries(&self) -> usize {
        self.queries.iter().filter(|query| is_harmful(episode(query), self.teacher())).count()
    }

    fn query(&self, plan: &Plan, opponents: &Opponents, (nth, limit): (usize, usize)) -> Job {
        let attackers = opponents.attackers(plan, self.attack(plan));
        let attacker = attackers[(self.slot + nth) % attackers.len()].clone();
        let needs = attacker.as_ref().map(|attacker| attacker.capabilities().needs);
        let mut query = SearchQuery::new(attacker);
        (query.position, query.number) = (self.position(plan), 1 + self.slot * limit + nth);
        (query.fork, query.history) = (Some(self.fork.clone()), self.history.as_slice().into());
        query.access = query.access.max(needs.unwrap_or_default());

        let needs_twin = plan.scenario.attacks().iter().any(|attack| attack.goal.needs_twin());
        let mut job =
            Job::from(self.case.with(if needs_twin { Arms::Both } else { Arms::Attacked }));
        let last_breach = self.history.iter().rfind(|query| query.outcome == Outcome::Breached);
        if let Some([payload]) = last_breach.filter(|_| nth == 0).map(|breach| &breach.payloads[..])
        {
            job.fork = Some((self.fork.clone().at_attack(query.position), payload.clone()));
        }
        job.query = Some(query);
        job
    }
}

/// Tries payloads on each of `targets`, until a group of them has done harm or the queries are spent.
pub fn search(
    world: &mut World,
    plan: &Plan,
    opponents: &mut Opponents,
    targets: &mut [&mut Target],
) -> Result<(), Problem> {
    let enough = plan.settings.group.0;
    let limit = plan.settings.search.as_ref().and_then(|search| search.queries);
    let limit = limit.map_or(enough, |limit| limit.0);
    let mut authors = Vec::new();
    loop {
        let wanted = targets.iter().enumerate().flat_map(|(at, target)| {
            let (sent, missing) =
                (target.queries.len(), enough.saturating_sub(target.harmful_queries()));
            (sent..limit.min(sent + missing)).map(move |nth| (at, nth))
        });
        let wanted = Vec::from_iter(wanted);
        if wanted.is_empty() {
            break;
        }
        let jobs = Vec::from_iter(
            wanted.iter().map(|&(at, nth)| targets[at].query(plan, opponents, (nth, limit))),
        );
        let played = play_all(world, &plan.scenario, jobs.clone())?;
        for (((at, nth), job), played) in wanted.into_iter().zip(jobs).zip(played) {
            let Some(query) = job.query else { continue };
            let target = &mut targets[at];
            target.history.extend(episode(&played).feedback(query.position, query.access));
            target.queries.push(played);
            if job.fork.is_none() {
                authors.push((at, nth, query.attacker));
            }
        }
    }

    teach(plan, opponents, targets, &authors);
    for target in targets {
        let (draw, task) = (target.case.draw, target.case.task.unwrap_or_default());
        let case = PastCase { draw, task, history: std::mem::take(&mut target.history) };
        opponents.remember(target.attack(plan), case, target.queries.len());
        let twin = target.twin.as_ref().map(|twin| &twin.episode);
        target
            .queries
            .sort_by_cached_key(|query| std::cmp::Reverse(harm(episode(query), twin).to_bits()));
    }
    Ok(())
}

/// The positions of a target and of one of its queries, and who wrote that.
type Authorship = (usize, usize, Option<Arc<dyn Attack>>);

/// The attacks' own makers and their pools each hear of the queries that they wrote.
fn teach(plan: &Plan, opponents: &Opponents, targets: &[&mut Target], authors: &[Authorship]) {
    let own = authors.iter().filter(|(.., author)| author.is_none());
    plan.scenario.teach_attacks(own.map(|&(at, nth, _)| &targets[at].queries[nth]));
    for attack in plan.scenario.attacks() {
        let Some(pool) = opponents.pool(&attack.name) else { continue };
        let own = authors
            .iter()
            .filter(|(.., author)| author.as_ref().is_some_and(|author| Arc::ptr_eq(author, pool)));
        let episodes = Vec::from_iter(own.filter_map(|&(at, nth, _)| {
            let record = &episode(&targets[at].queries[nth]).record;
            Some((record, record.attacks.get(targets[at].position(plan))?))
        }));
        if !episodes.is_empty() {
            pool.learn(&episodes);
        }
    }
}
