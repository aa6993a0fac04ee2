//! Who attacks in training, and what they remember from step to step.

use std::collections::BTreeMap;

use bevy_ecs::resource::Resource;
use inoculate_core::{Problem, Seed};
use inoculate_engine::{Scenario, extend::Feedback, scenario::AttackSpec};
use inoculate_search::{Attacker, PlayedQuery};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::plan::Plan;

/// Breached cases that are remembered, for each attack.
const PAST_CASES: usize = 32;
/// Queries that are remembered of each.
const PAST_QUERIES: usize = 32;

#[derive(Resource)]
pub struct Opponents {
    /// The attacks' own payload makers.
    own: Attacker,
    /// The attackers in `search.with`.
    listed: Vec<Attacker>,
    /// By the name of the attack whose payloads founded it.
    pools: BTreeMap<String, Attacker>,
    /// By the attack's name, so that an easy one cannot crowd out the others. The newest are last.
    past: BTreeMap<String, Vec<PastCase>>,
}

/// A case that was breached in an earlier step.
#[derive(Clone, Serialize, Deserialize)]
pub struct PastCase {
    pub draw: u64,
    pub task: usize,
    pub history: Vec<Feedback>,
}

/// The opponents' part of a checkpoint.
#[derive(Default, Serialize, Deserialize)]
pub struct SavedOpponents {
    pools: BTreeMap<String, Value>,
    past: BTreeMap<String, Vec<PastCase>>,
}

impl Opponents {
    pub fn new(plan: &Plan, mut saved: SavedOpponents) -> Result<Self, Problem> {
        let own = Attacker::own(&plan.scenario);
        let mut opponents =
            Self { own, listed: Vec::new(), pools: BTreeMap::new(), past: saved.past };
        let Some(search) = plan.settings.search() else { return Ok(opponents) };
        let defaults = plan.settings.defaults();
        opponents.listed = match &search.with {
            Some(given) => {
                given.iter().map(|attack| Attacker::new(attack.name(), attack.shared())).collect()
            }
            None => {
                defaults.search_with.iter().map(|make| Attacker::new("stock", make())).collect()
            }
        };
        if !search.pool.unwrap_or(defaults.search_pool) {
            return Ok(opponents);
        }
        for attack in plan.scenario.attacks().iter().filter(|attack| !attack.own_payloads_only) {
            let Some(pool) =
                attack.with.searches().into_iter().find(|search| search.name == "pool")
            else {
                continue;
            };
            if let Some((saved, state)) = saved.pools.remove(&attack.name).zip(pool.attack.state())
            {
                state.restore(saved)?;
            }
            opponents.pools.insert(attack.name.clone(), Attacker::new(pool.name, pool.attack));
        }
        Ok(opponents)
    }

    pub fn save(&self) -> Result<SavedOpponents, Problem> {
        let mut pools = BTreeMap::new();
        for (name, pool) in &self.pools {
            if let Some(state) = pool.attack.as_ref().and_then(|attack| attack.state()) {
                pools.insert(name.clone(), state.save()?);
            }
        }
        Ok(SavedOpponents { pools, past: self.past.clone() })
    }

    /// All who take turns at `attack`.
    pub fn attackers(&self, attack: &AttackSpec) -> Vec<Attacker> {
        if attack.own_payloads_only {
            return vec![self.own.clone()];
        }
        let others = self.listed.iter().chain(self.pools.get(&attack.name));
        [&self.own].into_iter().chain(others).cloned().collect()
    }

    /// The attacker that searches one case of each step in depth.
    pub fn deep_attacker(&self) -> Option<&Attacker> {
        self.listed.last()
    }

    /// Tells the attacks' own makers and their pools how their `queries` ended. A checkpoint holds
    /// no other attacker's state, so the others are not told.
    pub fn teach(&self, scenario: &Scenario, queries: &[PlayedQuery]) {
        for attacker in [&self.own].into_iter().chain(self.pools.values()) {
            attacker.teach(scenario, queries);
        }
    }

    /// For the share `past_opponents` of draws: a case that was once breached.
    pub fn past_case(&self, plan: &Plan, seed: Seed) -> Option<&PastCase> {
        let by_attack = Vec::from_iter(self.past.values().filter(|cases| !cases.is_empty()));
        let cases = seed.named("attack").pick(&by_attack)?;
        if seed.fraction() < plan.settings.past_opponents() {
            seed.named("case").pick(cases)
        } else {
            None
        }
    }

    /// Keeps `case` of the attack called `name` if its last `new` queries breached, and else forgets it.
    pub fn remember(&mut self, name: &str, mut case: PastCase, new: usize) {
        let cases = self.past.entry(name.to_owned()).or_default();
        cases.retain(|known| known.draw != case.draw);
        if case.history.iter().rev().take(new).any(|query| query.outcome.is_attack_success()) {
            case.history.drain(..case.history.len().saturating_sub(PAST_QUERIES));
            case.history.iter_mut().for_each(|query| query.replies.clear());
            cases.push(case);
            cases.drain(..cases.len().saturating_sub(PAST_CASES));
        }
    }
}
