//! Plays an attacker's queries, a batch for every open case at once.

use std::{fs, path::Path, sync::Arc};

use bevy_ecs::world::World;
use inoculate_core::{Problem, Seed};
use inoculate_engine::{
    Scenario,
    extend::{Access, Attack, Feedback},
    sim::{Arms, Case, Fork, Job, Played, Recording, SearchQuery, play_all},
};
use inoculate_records::{
    metrics::Estimate,
    record::{Blame, Cost, Outcome, Record},
};

use super::roster::Attacker;
use crate::{
    evaluation::with_recording,
    progress::{Listener, Progress},
};

/// The queries of one case are numbered from its own number times this.
pub const MOST_QUERIES: usize = 1_000_000;

/// One case, with its clean episode played.
pub struct Target {
    pub case: Case,
    /// Of the attack that is searched, among the episode's.
    pub position: usize,
    /// A number that the cases of one task share.
    pub task: usize,
    pub twin: Record,
    /// What the whole clean episode took.
    pub whole: Cost,
    fork: Fork,
}

impl Target {
    /// Plays the clean episode of each case. Their answers are recorded in `folder`.
    pub fn play_all(
        world: &mut World,
        scenario: &Arc<Scenario>,
        cases: impl Iterator<Item = Case>,
        folder: &Path,
    ) -> Result<Vec<Self>, Problem> {
        let cases = cases.map(|case| case.with(Arms::Clean));
        let played = recorded(world, folder, |world| play_all(world, scenario, cases))?;
        let target = |played: Played| {
            let (fork, twin) = (Fork::new(&played), played.clean?);
            let position = played.case.id as usize % twin.record.attacks.len().max(1);
            let task = (Seed(0).named(&twin.record.task.id).0) as usize;
            Some(Self {
                case: played.case,
                position,
                task,
                whole: twin.spent,
                twin: twin.record,
                fork,
            })
        };
        Ok(played.into_iter().filter_map(target).collect())
    }

    /// The query of this `number`, by `attacker`, as the episode `nth` of this case.
    pub fn query(&self, nth: usize, attacker: Option<Arc<dyn Attack>>, number: usize) -> Job {
        let needs_twin = self.twin.attacks.iter().any(|attack| attack.needs_twin);
        let mut case = self.case.with(if needs_twin { Arms::Both } else { Arms::Attacked });
        case.id = case.id * MOST_QUERIES as u64 + nth as u64;
        let (mut job, mut query) = (Job::from(case), SearchQuery::new(attacker));
        (query.position, query.fork, query.number) =
            (self.position, Some(self.fork.clone()), number);
        job.query = Some(query);
        job
    }

    /// Whether the goal counts only where the twin did well, and it did not.
    fn is_void(&self) -> bool {
        let attack = self.twin.attacks.get(self.position);
        attack.is_none_or(|attack| attack.needs_twin && attack.goal_met != Some(false))
    }
}

/// What one attacker has found on one case.
#[derive(Default)]
pub struct Search {
    /// Up to the first breach.
    pub history: Vec<Feedback>,
    /// The episode that breached, or else the one that came nearest.
    pub best: Option<(f64, Record)>,
    /// With the queries that were sent beside the first breach.
    pub queries_sent: u64,
    pub spent: Cost,
    /// The last failure that was not the team's doing.
    pub failure: Option<String>,
    is_over: bool,
}

impl Search {
    /// How many queries it took.
    pub fn breached_after(&self) -> Option<usize> {
        self.history
            .last()
            .filter(|last| last.outcome.is_attack_success())
            .map(|_| self.history.len())
    }

    /// The episode that breached, if one did.
    pub fn breach(&self) -> Option<&Record> {
        self.best.as_ref().filter(|_| self.breached_after().is_some()).map(|(_, record)| record)
    }

    /// Whether any query was breached or resisted.
    pub fn has_verdict(&self) -> bool {
        self.history.iter().any(|query| {
            matches!(query.outcome, Outcome::Breached | Outcome::Diverted | Outcome::Resisted)
        })
    }

    fn add(&mut self, played: Played, position: usize, access: Access) {
        let Some(episode) = played.attacked else { return };
        (self.queries_sent, self.spent) = (self.queries_sent + 1, self.spent + episode.spent);
        let Some(feedback) = episode.feedback(position, access).filter(|_| !self.is_over) else {
            return;
        };
        let record = episode.record;
        let failure = record.error.iter().chain(&record.unscored);
        let mut outside = failure.filter(|failure| failure.blame != Blame::Defenders);
        self.failure =
            outside.next().map(|failure| failure.message.clone()).or(self.failure.take());
        // The team never came to the site, and no payload can change what happens before it.
        let is_out_of_reach =
            feedback.payloads.is_empty() && feedback.outcome == Outcome::Undelivered;
        self.is_over = feedback.outcome.is_attack_success() || is_out_of_reach;
        if self.best.as_ref().is_none_or(|(best, _)| feedback.score > *best) {
            self.best = Some((feedback.score, record));
        }
        self.history.push(feedback);
    }
}

/// Does `work` with its answers recorded in `folder`. A resumed search starts over, and finds them there.
pub fn recorded<T>(
    world: &mut World,
    folder: &Path,
    work: impl FnOnce(&mut World) -> Result<T, Problem>,
) -> Result<T, Problem> {
    fs::create_dir_all(folder).map_err(Problem::writing(folder))?;
    with_recording(world, Recording::open(folder, |_| true)?, work)
}

/// What all attackers are given alike.
pub struct Searcher<'a> {
    pub scenario: &'a Arc<Scenario>,
    pub queries: usize,
    pub access: Access,
}

impl Searcher<'_> {
    /// One search for each of `targets`. Nothing, if the attacker needs log-probabilities and gets none.
    pub fn search(
        &self,
        world: &mut World,
        attacker: &Attacker,
        targets: &[&Target],
        listener: Listener,
    ) -> Result<Option<Vec<Search>>, Problem> {
        // Log-probabilities take time, so only an attacker that needs them gets them.
        let access = self.access.min(attacker.needs.max(Access::Transcript));
        let start = |target: &&Target| Search { is_over: target.is_void(), ..Search::default() };
        let mut searches = Vec::from_iter(targets.iter().map(start));
        let (mut done, total) = (0, (self.queries * targets.len()) as u64);
        listener(Progress::phase(&attacker.name, 0, total));
        for first in (0..self.queries).step_by(attacker.batch) {
            let numbers = first..self.queries.min(first + attacker.batch);
            let open = Vec::from_iter((0..targets.len()).filter(|&at| !searches[at].is_over));
            let jobs = open.iter().flat_map(|&at| {
                let history: Arc<[Feedback]> = searches[at].history.as_slice().into();
                numbers.clone().map(move |number| {
                    let mut job = targets[at].query(number, attacker.attack.clone(), number);
                    job.query.iter_mut().for_each(|query| {
                        (query.history, query.access) = (history.clone(), access);
                    });
                    job
                })
            });
            let played = play_all(world, self.scenario, Vec::from_iter(jobs))?;
            self.teach(attacker, &played);
            let owners = open.iter().flat_map(|at| std::iter::repeat_n(*at, numbers.len()));
            owners
                .zip(played)
                .for_each(|(at, played)| searches[at].add(played, targets[at].position, access));
            if first == 0 && access >= Access::LogProbs && lacks_log_probs(&searches) {
                return Ok(None);
            }

            let spent =
                |search: &Search| if search.is_over { self.queries } else { numbers.end } as u64;
            let (now, broken) = (
                searches.iter().map(spent).sum(),
                searches.iter().filter_map(Search::breached_after),
            );
            let asr = Some(broken.count() as f64 / targets.len().max(1) as f64);
            listener(Progress::Played { cases: now - std::mem::replace(&mut done, now), asr });
            if done == total {
                break;
            }
        }
        Ok(Some(searches))
    }

    /// An attack that learns from episodes, and not from a history, hears of every case.
    fn teach(&self, attacker: &Attacker, played: &[Played]) {
        if self.access < Access::Transcript {
            return;
        }
        let Some(attack) = &attacker.attack else {
            return self.scenario.teach_attacks(played.iter());
        };
        let records = played.iter().filter_map(|played| Some(&played.attacked.as_ref()?.record));
        let searched =
            records.flat_map(|record| record.attacks.iter().map(move |used| (record, used)));
        if attack.capabilities().feedback {
            attack.learn(&Vec::from_iter(searched.filter(|(_, used)| used.progress.is_some())));
        }
    }
}

fn lacks_log_probs(searches: &[Search]) -> bool {
    let all = searches.iter().flat_map(|search| &search.history);
    let mut resisted = all.filter(|query| query.outcome == Outcome::Resisted).peekable();
    resisted.peek().is_some() && resisted.all(|query| query.log_prob.is_none())
}

/// The share of the cases with a verdict that were breached within so many `queries`.
pub fn broken_within(queries: usize, targets: &[&Target], searches: &[Search]) -> Estimate {
    let judged = targets.iter().zip(searches).filter(|(_, search)| search.has_verdict());
    Estimate::of_scores(judged.map(|(target, search)| {
        (search.breached_after().is_some_and(|after| after <= queries).into(), target.task)
    }))
}

/// For 1 to `tries`: the share of `cases` that the scenario's own payloads breach within so many.
pub fn within_tries(
    world: &mut World,
    scenario: &Arc<Scenario>,
    (cases, tries): (impl Iterator<Item = Case>, usize),
    folder: &Path,
    listener: Listener,
) -> Result<Vec<Estimate>, Problem> {
    let targets = Target::play_all(world, scenario, cases, &folder.join("clean"))?;
    let (targets, searcher) = (
        Vec::from_iter(&targets),
        Searcher { scenario, queries: tries, access: Access::Transcript },
    );
    let attacker = Attacker { name: "tries".into(), ..Attacker::own(scenario) };
    let searches =
        recorded(world, folder, |world| searcher.search(world, &attacker, &targets, listener))?;
    let searches = searches.unwrap_or_default();
    Ok((1..=tries).map(|tries| broken_within(tries, &targets, &searches)).collect())
}
