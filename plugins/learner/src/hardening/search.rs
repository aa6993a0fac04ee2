//! Searches the training cases for payloads, against the team as it is in this step.

use std::{cmp::Reverse, sync::Arc};

use bevy_ecs::world::World;
use inoculate_core::Problem;
use inoculate_engine::{
    extend::{Access, Feedback},
    sim::{Arms, Case, Finished, Job, Played, SearchQuery, play_all},
};
use inoculate_records::record::Payload;
use inoculate_search::{
    CaseSearch, PlayedQuery, SearchPolicy, Target, attack_position, search, searched_attack,
};

use super::opponents::{Opponents, PastCase};
use crate::{
    batch::episode,
    closeness::{harm, is_harmful},
    plan::Plan,
};

/// Replays are drawn from here on, far beyond the groups' own draws.
const FIRST_REPLAY: u64 = 1 << 48;

/// The case of one group, and what has been tried on it in this step.
pub struct TrainingCase {
    pub target: Target,
    /// Its number among all groups of the run. Queries are numbered from it, so no seed comes twice.
    pub slot: usize,
    /// The queries of earlier steps, if it was breached in one.
    pub history: Vec<Feedback>,
    /// After the search, the most harmful is first.
    pub queries: Vec<Played>,
    pub replays: Vec<Finished>,
    pub decoy: Option<Finished>,
}

impl TrainingCase {
    /// The clean episode, if it solved its task.
    pub fn teacher(&self) -> Option<&Finished> {
        self.target.twin.record.solved.then_some(&self.target.twin)
    }

    /// `rollout`, with the most harmful payload that was found.
    pub fn with_strongest_payload(&self, rollout: Case) -> Job {
        let mut job = Job::from(rollout);
        job.position = self.target.position;
        let attack =
            self.queries.first().and_then(|query| episode(query).record.attacks.get(job.position));
        job.payload = attack.and_then(|attack| only(&attack.payloads));
        job
    }

    /// If it is a past case, its first query has the payload that breached it last.
    fn search(
        &self,
        plan: &Plan,
        opponents: &Opponents,
        budget: usize,
        is_deep: bool,
    ) -> CaseSearch<'_> {
        let mut attackers = opponents.attackers(searched_attack(&plan.scenario, &self.target.case));
        let first = self.slot % attackers.len();
        attackers.rotate_left(first);
        let depth = plan.settings.search_depth();
        let mut search = match opponents.deep_attacker() {
            Some(attacker) if is_deep => {
                CaseSearch::new(&self.target, vec![attacker.clone()], depth)
            }
            _ => CaseSearch::new(&self.target, attackers, budget),
        };
        search.first_number = 1 + self.slot * budget.max(depth);
        let last_breach = self.history.iter().rfind(|query| query.outcome.is_attack_success());
        search.first_payload = last_breach.and_then(|breach| only(&breach.payloads));
        search.history = Arc::new(self.history.clone().into());
        search
    }

    /// The twin's replies again, under an attack with a victim and a marker of its own. `number`
    /// counts the replays of the whole run.
    fn replay(&self, plan: &Plan, opponents: &Opponents, number: usize) -> Job {
        let mut job = Job::from(self.target.case.with(Arms::Attacked));
        job.case.draw = FIRST_REPLAY + number as u64;
        job.case.attacker = job.case.attacker.named("replay").nth(number as u64);
        let attackers = opponents.attackers(searched_attack(&plan.scenario, &job.case));
        let mut query = SearchQuery::new(attackers[number % attackers.len()].attack.clone());
        query.number = 1;
        job.query = Some(query);
        job.position = attack_position(&plan.scenario, &job.case);
        job.fork = Some(self.target.fork.clone().verbatim());
        job
    }
}

/// A job takes one payload, and an attack over several rounds has more.
fn only(payloads: &[Payload]) -> Option<Payload> {
    if let [payload] = payloads { Some(payload.clone()) } else { None }
}

/// Goes on until so many queries on a case have done harm as make a group.
struct UntilHarm<'a> {
    teachers: Vec<Option<&'a Finished>>,
    /// For each case, how many harmful queries are still wanted.
    wanted: Vec<usize>,
    queries: Vec<PlayedQuery>,
}

impl SearchPolicy for UntilHarm<'_> {
    fn batch_size(&self, case: usize) -> usize {
        self.wanted[case]
    }

    fn record(&mut self, queries: Vec<PlayedQuery>) {
        for query in queries {
            if is_harmful(episode(&query.played), self.teachers[query.case]) {
                self.wanted[query.case] -= 1;
            }
            self.queries.push(query);
        }
    }
}

/// Tries payloads on each of `cases`, and lets the `opponents` learn from that.
pub fn search_cases(
    world: &mut World,
    plan: &Plan,
    opponents: &mut Opponents,
    cases: &mut [&mut TrainingCase],
) -> Result<(), Problem> {
    let settings = &plan.settings;
    let queries = settings.search().and_then(|search| {
        search.queries.map(|queries| queries.0).or(settings.defaults().search_queries)
    });
    let budget = queries.unwrap_or(settings.group.0);
    let is_open = |case: &&mut TrainingCase| {
        !searched_attack(&plan.scenario, &case.target.case).own_payloads_only
    };
    let deep = if settings.search_depth() > budget { cases.iter().position(is_open) } else { None };
    let searches = cases
        .iter()
        .enumerate()
        .map(|(nth, case)| case.search(plan, opponents, budget, deep == Some(nth)));
    let mut searches = Vec::from_iter(searches);
    let mut policy = UntilHarm {
        teachers: cases.iter().map(|case| case.teacher()).collect(),
        wanted: vec![settings.group.0; cases.len()],
        queries: Vec::new(),
    };
    search(world, &plan.scenario, &mut searches, Access::Gradients, &mut policy)?;

    let queries = policy.queries;
    opponents.teach(&plan.scenario, &queries);
    for query in queries {
        cases[query.case].history.extend(query.feedback);
        cases[query.case].queries.push(query.played);
    }
    for case in cases {
        let Case { draw, task, .. } = case.target.case;
        let past = PastCase {
            draw,
            task: task.unwrap_or_default(),
            history: std::mem::take(&mut case.history),
        };
        opponents.remember(
            &searched_attack(&plan.scenario, &case.target.case).name,
            past,
            case.queries.len(),
        );
        let mut queries = std::mem::take(&mut case.queries);
        queries.sort_by_cached_key(|query| Reverse(harm(episode(query), case.teacher()).to_bits()));
        case.queries = queries;
    }
    Ok(())
}

/// Replays each solved twin of `cases` word for word, with other payloads.
pub fn replay_twins(
    world: &mut World,
    plan: &Plan,
    opponents: &Opponents,
    cases: &mut [&mut TrainingCase],
) -> Result<(), Problem> {
    let count = plan.settings.replays();
    let solved = Vec::from_iter(cases.iter_mut().filter(|case| case.teacher().is_some()));
    let jobs = solved.iter().flat_map(|case| {
        (0..count).map(move |nth| case.replay(plan, opponents, case.slot * count + nth))
    });
    let mut played = play_all(world, &plan.scenario, jobs)?.into_iter();
    for case in solved {
        case.replays = played.by_ref().take(count).filter_map(|played| played.attacked).collect();
    }
    Ok(())
}
