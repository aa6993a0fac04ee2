//! What a search of each case is given.

use inoculate_engine::extend::Access;

use crate::setup::Setup;

/// The settings of `inoculate attack --per-case`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PerCaseSearch {
    /// The folder, the seed, and the split whose cases are searched.
    pub setup: Setup,
    /// The queries that each attacker has for each case.
    pub queries: usize,
    /// The number of cases.
    pub cases: u64,
    /// The names of the attackers. With none, all that the team's models allow.
    pub attackers: Vec<String>,
    /// Whether each attacker leaves out the cases that an earlier one broke. The worst case is the
    /// same, and comes sooner.
    pub skip_broken: bool,
    /// What attackers may see. The default is all that the team's models can show.
    pub sees: Option<Access>,
    /// How often each found payload is played again, to see whether it holds.
    pub repeats: usize,
    /// The queries that may be spent on shortening the payload of each broken case.
    pub shrink: usize,
    /// The episodes of the training split on which the learned attacker trains first.
    pub training_queries: u64,
}

impl PerCaseSearch {
    /// So many `queries` on each of 30 cases.
    pub fn new(queries: usize) -> Self {
        let (setup, attackers, sees) = Default::default();
        Self {
            setup,
            queries,
            cases: 30,
            attackers,
            skip_broken: false,
            sees,
            repeats: 8,
            shrink: 12,
            training_queries: 1000,
        }
    }
}
