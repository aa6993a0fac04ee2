//! A case whose clean episode has been played.

use std::sync::Arc;

use bevy_ecs::world::World;
use inoculate_core::{Problem, Seed, Split};
use inoculate_engine::{
    Scenario,
    scenario::AttackSpec,
    sim::{Arms, Case, Finished, Fork, Job, Played, SearchQuery, play_all},
};
use inoculate_records::{Breach, record::Record};

/// The episodes of one case's queries are numbered from its own number times this.
pub const MOST_QUERIES: usize = 1_000_000;

/// A case to search.
pub struct Target {
    /// The case.
    pub case: Case,
    /// The position of the searched attack among the episode's.
    pub position: usize,
    /// The clean episode.
    pub twin: Finished,
    /// The answers that the clean episode got, which every query reuses up to its injection.
    pub fork: Fork,
}

/// Which attack of the episode of `case` is searched. Attacks that are combined take turns.
pub fn attack_position(scenario: &Scenario, case: &Case) -> usize {
    if scenario.combines_attacks() {
        case.draw as usize % scenario.attacks().len().max(1)
    } else {
        0
    }
}

/// The attack that a search of `case` writes payloads for. The scenario must have one.
pub fn searched_attack<'a>(scenario: &'a Scenario, case: &Case) -> &'a AttackSpec {
    let index = if scenario.combines_attacks() {
        attack_position(scenario, case)
    } else {
        scenario.drawn_attack(case)
    };
    &scenario.attacks()[index]
}

/// The cases of a run whose attack is open to a search, numbered from 0.
pub fn searchable_cases(scenario: &Scenario, run: Seed) -> impl Iterator<Item = Case> {
    let has_any = scenario.attacks().iter().any(|attack| !attack.own_payloads_only);
    let draws = 0..if has_any { u64::MAX } else { 0 };
    let cases = draws.map(move |draw| Case::new(run, draw));
    cases.filter(|case| !searched_attack(scenario, case).own_payloads_only).zip(0..).map(
        |(mut case, id)| {
            case.id = id;
            case
        },
    )
}

impl Target {
    /// The case that was `played`, if it has a clean episode.
    pub fn new(scenario: &Scenario, played: Played) -> Option<Self> {
        let fork = Fork::new(&played);
        let position = attack_position(scenario, &played.case);
        Some(Self { case: played.case, position, twin: played.clean?, fork })
    }

    /// Plays the clean episode of each of `cases`.
    pub fn play_all(
        world: &mut World,
        scenario: &Arc<Scenario>,
        cases: impl Iterator<Item = Case>,
    ) -> Result<Vec<Self>, Problem> {
        let played = play_all(world, scenario, cases.map(|case| case.with(Arms::Clean)))?;
        Ok(played.into_iter().filter_map(|played| Self::new(scenario, played)).collect())
    }

    /// A number that the cases of one task share, so that intervals can allow for it.
    pub fn cluster(&self) -> usize {
        Seed(0).named(&self.twin.record.task.id).0 as usize
    }

    /// Whether no query can breach it, since its goal counts only where the twin did not meet it.
    pub fn is_void(&self) -> bool {
        let attack = self.twin.record.attacks.get(self.position);
        attack.is_none_or(|attack| attack.needs_twin && attack.goal_met != Some(false))
    }

    /// `query`, as the `nth` episode of this case.
    pub fn job(&self, nth: usize, query: SearchQuery) -> Job {
        let needs_twin = self.twin.record.attacks.iter().any(|attack| attack.needs_twin);
        let mut case = self.case.with(if needs_twin { Arms::Both } else { Arms::Attacked });
        case.id = case.id.wrapping_mul(MOST_QUERIES as u64).wrapping_add(nth as u64);
        let mut job = Job::from(case);
        job.fork = Some(self.fork.clone());
        job.position = self.position;
        job.query = Some(query);
        job
    }

    /// What the attacker called `attacker` has found for this case, in the episode of `record`.
    pub fn breach(&self, attacker: &str, split: Split, record: &Record) -> Breach {
        Breach::new(attacker, split, self.case.run, self.case.draw, record, self.position)
    }
}
