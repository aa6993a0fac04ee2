//! The cases of one split, with the payloads that the attacker has added to them.
//!
//! All teams share one recording. So only the calls that a change affects are paid for, and a resumed
//! search starts over and asks nothing twice.

use std::{path::PathBuf, sync::Arc};

use bevy_ecs::world::World;
use inoculate_core::{Problem, Seed};
use inoculate_engine::{
    Scenario,
    extend::{Access, Attack},
    sim::{Case, SearchQuery, play_all},
};
use inoculate_search::{Attacker, Target, searched_attack};

use super::trial::{Trial, TriedCase};
use crate::{evaluation::recorded, per_case::search_targets};

/// The queries that the attacker has on one case.
pub const QUERIES_A_CASE: usize = 8;

pub struct Suite {
    pub folder: PathBuf,
    seed: Seed,
    /// For each case, the payloads that have been found.
    found: Vec<Vec<Arc<dyn Attack>>>,
}

impl Suite {
    pub fn new(folder: PathBuf, seed: Seed, cases: usize) -> Self {
        Self { folder, seed, found: vec![Vec::new(); cases] }
    }

    pub fn all(&self) -> Vec<usize> {
        (0..self.found.len()).collect()
    }

    /// The attacked episodes of `cases` that `trial` lacks, each as its case and its number there.
    pub fn missing(&self, trial: &Trial, cases: &[usize]) -> Vec<(usize, usize)> {
        let played = |case| trial.0.get(&case).map_or(0, |case| case.attacked.len());
        let of_case =
            |&case: &usize| (played(case)..=self.found[case].len()).map(move |nth| (case, nth));
        cases.iter().flat_map(of_case).collect()
    }

    pub fn targets(
        &self,
        world: &mut World,
        scenario: &Arc<Scenario>,
        cases: &[usize],
    ) -> Result<Vec<Target>, Problem> {
        let cases = cases.iter().map(|&case| Case::new(self.seed, case as u64));
        recorded(world, &self.folder, |world| Target::play_all(world, scenario, cases))
    }

    /// Plays the `missing` episodes into `trial`.
    pub fn play(
        &self,
        world: &mut World,
        scenario: &Arc<Scenario>,
        missing: &[(usize, usize)],
        trial: &mut Trial,
    ) -> Result<(), Problem> {
        let by_case = Vec::from_iter(missing.chunk_by(|one, other| one.0 == other.0));
        let targets =
            self.targets(world, scenario, &Vec::from_iter(by_case.iter().map(|own| own[0].0)))?;
        let mut jobs = Vec::new();
        for (target, own) in targets.iter().zip(by_case) {
            trial.0.entry(own[0].0).or_insert_with(|| TriedCase {
                twin: target.twin.record.clone(),
                attacked: Vec::new(),
            });
            jobs.extend(own.iter().map(|&(case, nth)| {
                let attacker = nth.checked_sub(1).map(|found| self.found[case][found].clone());
                target.job(nth, SearchQuery::new(attacker)).without_prompts()
            }));
        }
        let played = recorded(world, &self.folder, |world| play_all(world, scenario, jobs))?;
        for (played, (case, _)) in played.into_iter().zip(missing) {
            if let Some((case, episode)) = trial.0.get_mut(case).zip(played.attacked) {
                case.attacked.push(episode.record);
            }
        }
        Ok(())
    }

    /// Lets `attacker` search these `cases`, and keeps the payloads that breach. Gives how many did,
    /// and the queries that it sent.
    pub fn adapt(
        &mut self,
        world: &mut World,
        scenario: &Arc<Scenario>,
        attacker: &Attacker,
        cases: &[usize],
    ) -> Result<(usize, u64), Problem> {
        let is_open = |&case: &usize| {
            !searched_attack(scenario, &Case::new(self.seed, case as u64)).own_payloads_only
        };
        let cases = &Vec::from_iter(cases.iter().copied().filter(is_open));
        let targets = self.targets(world, scenario, cases)?;
        let findings = recorded(world, &self.folder, |world| {
            let targets = Vec::from_iter(&targets);
            search_targets(
                world,
                scenario,
                attacker,
                &targets,
                QUERIES_A_CASE,
                Access::Transcript,
                &mut |_| {},
            )
        })?;
        let findings = findings.unwrap_or_default();
        let mut broken = 0;
        for ((found, target), &case) in findings.iter().zip(&targets).zip(cases) {
            if let Some(record) = found.breach() {
                self.found[case].push(Arc::new(target.breach(
                    &attacker.name,
                    scenario.split(),
                    record,
                )));
                broken += 1;
            }
        }
        Ok((broken, findings.iter().map(|found| found.queries_sent).sum()))
    }
}
