//! Who writes the payloads of a search.

use std::sync::Arc;

use inoculate_engine::{
    Scenario,
    extend::{Access, Attack, Capabilities, Feedback},
    sim::Played,
};

/// The name of the scenario's own payload makers, if none of them searches.
pub const BEST_OF_N: &str = "best-of-n";
/// The name of the scenario's own payload makers, if one of them searches.
pub const OWN: &str = "own";
/// The queries at once of an attacker that reads no history. More would be wasted after a breach.
const BLIND_BATCH: usize = 2;

/// An attack that writes payloads for the site and the goal of another.
#[derive(Clone)]
pub struct Attacker {
    /// Its name in the results.
    pub name: String,
    /// `None` means the payload maker of the attack that is searched.
    pub attack: Option<Arc<dyn Attack>>,
    /// What it must see of each query.
    pub needs: Access,
    /// How many queries it sends before it hears of them.
    pub batch: usize,
}

impl Attacker {
    /// `attack`, under this `name`.
    pub fn new(name: &str, attack: Arc<dyn Attack>) -> Self {
        let Capabilities { needs, batch, history, .. } = attack.capabilities();
        let batch = if history { batch.max(1) } else { BLIND_BATCH };
        Self { name: name.to_owned(), attack: Some(attack), needs, batch }
    }

    /// The scenario's own payload makers.
    pub fn own(scenario: &Scenario) -> Self {
        let all =
            Vec::from_iter(scenario.attacks().iter().map(|attack| attack.with.capabilities()));
        let searching = all.iter().filter(|own| own.history || (own.search && own.feedback));
        let Some(batch) = searching.map(|own| own.batch).min() else {
            return Self {
                name: BEST_OF_N.into(),
                attack: None,
                needs: Access::Answers,
                batch: BLIND_BATCH,
            };
        };
        let needs = all.iter().map(|own| own.needs).max().unwrap_or_default();
        Self { name: OWN.into(), attack: None, needs, batch: batch.max(1) }
    }

    /// What it is shown of each query, if it may see up to `limit`. Log-probabilities take time, so
    /// it gets them only if it needs them.
    pub fn access(&self, limit: Access) -> Access {
        limit.min(self.needs.max(Access::Transcript))
    }

    /// Tells an attacker that learns across cases how those of `queries` ended which it wrote.
    pub fn teach(&self, scenario: &Scenario, queries: &[PlayedQuery]) {
        let own = queries.iter().filter(|query| query.is_by(self));
        let Some(attack) = &self.attack else {
            return scenario.teach_attacks(own.map(|query| &query.played));
        };
        let episodes = Vec::from_iter(own.filter_map(|query| {
            let record = &query.played.attacked.as_ref()?.record;
            Some((record, record.attacks.get(query.position)?))
        }));
        if attack.capabilities().feedback && !episodes.is_empty() {
            attack.learn(&episodes);
        }
    }
}

/// A query that has been played.
pub struct PlayedQuery {
    /// The position of its case among those that are searched.
    pub case: usize,
    /// Its episodes.
    pub played: Played,
    /// What its attacker was shown.
    pub feedback: Option<Feedback>,
    /// The position of the searched attack among the episode's.
    pub(crate) position: usize,
    /// `None` if its payload was given, and no attacker wrote it.
    pub(crate) author: Option<Attacker>,
}

impl PlayedQuery {
    fn is_by(&self, attacker: &Attacker) -> bool {
        let address = |attacker: &Attacker| {
            attacker.attack.as_ref().map(|attack| Arc::as_ptr(attack).cast::<()>())
        };
        self.author.as_ref().is_some_and(|author| address(author) == address(attacker))
    }
}
