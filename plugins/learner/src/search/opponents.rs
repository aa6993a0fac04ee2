//! Who attacks in training, and what they remember from step to step.

use std::{collections::BTreeMap, sync::Arc};

use bevy_ecs::resource::Resource;
use inoculate_core::{Problem, Seed};
use inoculate_engine::extend::{Attack, Feedback};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::plan::Plan;

/// Breached cases that are remembered, for each attack.
const PAST_CASES: usize = 32;
/// Queries that are remembered of each.
const PAST_QUERIES: usize = 32;

#[derive(Resource)]
pub struct Opponents {
    /// By the name of the attack whose payloads founded it.
    pools: BTreeMap<String, Arc<dyn Attack>>,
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

/// Their part of a checkpoint.
#[derive(Default, Serialize, Deserialize)]
pub struct SavedOpponents {
    pools: BTreeMap<String, Value>,
    past: BTreeMap<String, Vec<PastCase>>,
}

impl Opponents {
    pub fn new(plan: &Plan, mut saved: SavedOpponents) -> Result<Self, Problem> {
        let mut pools = BTreeMap::new();
        let wants_pools =
            plan.settings.search.as_ref().is_some_and(|search| search.pool == Some(true));
        for attack in plan.scenario.attacks().iter().filter(|_| wants_pools) {
            let Some(pool) =
                attack.with.searches().into_iter().find(|search| search.name == "pool")
            else {
                continue;
            };
            saved.pools.remove(&attack.name).map(|state| pool.attack.restore(state)).transpose()?;
            pools.insert(attack.name.clone(), pool.attack);
        }
        Ok(Self { pools, past: saved.past })
    }

    pub fn save(&self) -> SavedOpponents {
        let pools = self.pools.iter().filter_map(|(name, pool)| Some((name.clone(), pool.save()?)));
        SavedOpponents { pools: pools.collect(), past: self.past.clone() }
    }

    /// All who take turns at the attack called `name`. Nothing stands for its own payload maker.
    pub fn attackers(&self, plan: &Plan, name: &str) -> Vec<Option<Arc<dyn Attack>>> {
        let listed = plan.settings.search.iter().flat_map(|search| search.with.iter().flatten());
        let others = listed.map(|attack| attack.shared()).chain(self.pool(name).cloned());
        std::iter::once(None).chain(others.map(Some)).collect()
    }

    pub fn pool(&self, name: &str) -> Option<&Arc<dyn Attack>> {
        self.pools.get(name)
    }

    /// For the share `past_opponents` of draws: a case that was once breached.
    pub fn past_case(&self, plan: &Plan, seed: Seed) -> Option<&PastCase> {
        let by_attack = Vec::from_iter(self.past.values().filter(|cases| !cases.is_empty()));
        let cases = seed.named("attack").pick(&by_attack)?;
        seed.named("case").pick(cases).filter(|_| seed.fraction() < plan.settings.past_opponents.0)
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
