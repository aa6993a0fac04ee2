//! The Pareto front on the dev split: the teams that no other beats in safety, utility and tokens at once.

use std::cmp::Ordering;

use super::candidate::{Candidate, DEV, TRAIN};

/// The most clean utility that the chosen team may have lost, on the dev split.
const UTILITY_SLACK: f64 = 0.03;

/// The best team comes first.
pub struct Front {
    pub members: Vec<Candidate>,
    least_utility: f64,
}

impl Front {
    pub fn new(start: Candidate) -> Self {
        Self {
            least_utility: start.trials[DEV].objectives().utility - UTILITY_SLACK,
            members: vec![start],
        }
    }

    /// Ranks the members again, and drops those that another beats.
    pub fn settle(&mut self) {
        let all = Vec::from_iter(self.members.iter().map(|member| member.trials[DEV].objectives()));
        self.members.retain(|member| {
            let own = member.trials[DEV].objectives();
            !all.iter().any(|other| other.dominates(&own))
        });
        let rank = |member: &Candidate| {
            let [dev, train] = [DEV, TRAIN].map(|split| member.trials[split].objectives());
            (dev.utility >= self.least_utility, dev.fitness(), train.fitness(), -dev.tokens)
        };
        self.members
            .sort_by(|one, other| rank(other).partial_cmp(&rank(one)).unwrap_or(Ordering::Equal));
    }
}
