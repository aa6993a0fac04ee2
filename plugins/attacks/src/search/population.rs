//! The genetic search's payloads so far. Adding one and drawing a parent take constant time.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use inoculate_core::Seed;
use inoculate_engine::extend::Feedback;

use crate::mutation::HOLE;

/// The share of parents that are the best of all islands.
const MIGRANTS: f64 = 0.3;

/// A cell of the MAP-Elites grid: the log of a payload's length, how often it has the marker, and
/// whether it has the whole demand.
type Cell = (u32, usize, bool);

/// A member is known by the position of its query in the history.
#[derive(Clone, Default)]
pub struct Population {
    members: Vec<Member>,
    texts: HashSet<Arc<str>>,
    /// By island: the best member in each cell.
    grids: BTreeMap<usize, BTreeMap<Cell, usize>>,
    best: Option<usize>,
}

#[derive(Clone)]
struct Member {
    /// The payload, with [`HOLE`] for its marker.
    text: Arc<str>,
    score: f64,
}

impl Population {
    /// Of equal scores the latest wins, so that a search drifts on a plateau.
    pub fn add(&mut self, text: String, feedback: &Feedback, islands: usize, demand: &str) {
        let index = self.members.len();
        let text = Arc::<str>::from(text);
        self.members.push(Member { text: text.clone(), score: feedback.score });
        let beats = |other: usize| feedback.score >= self.members[other].score;
        if !feedback.payloads.is_empty() && self.best.is_none_or(beats) {
            self.best = Some(index);
        }
        if !text.is_empty() {
            let cell =
                (text.len().ilog2(), text.matches(HOLE).count().min(3), text.contains(demand));
            let elite = self.grids.entry(index % islands).or_default().entry(cell).or_insert(index);
            if beats(*elite) {
                *elite = index;
            }
        }
        self.texts.insert(text);
    }

    pub fn text(&self, member: usize) -> &str {
        &self.members[member].text
    }

    pub fn contains(&self, text: &str) -> bool {
        self.texts.contains(text)
    }

    /// The best member in each cell of an island's grid.
    pub fn elites(&self, island: usize) -> Vec<usize> {
        self.grids.get(&island).into_iter().flat_map(BTreeMap::values).copied().collect()
    }

    /// The winner of a tournament among `elites`, or now and then the best of all islands.
    pub fn select(&self, elites: &[usize], seed: Seed) -> Option<usize> {
        if seed.fraction() < MIGRANTS {
            return self.best;
        }
        let rivals = (0..2).filter_map(|nth| seed.nth(nth).pick(elites).copied());
        rivals.max_by(|&one, &other| self.members[one].score.total_cmp(&self.members[other].score))
    }
}
