//! What `tune` found.

use std::fmt::Write;

use indexmap::IndexMap;
use inoculate_core::text::printable;
use inoculate_records::metrics::Summary;
use serde::Serialize;

use super::{
    candidate::{Candidate, DEV},
    change::{Change, TriedChange},
    front::Front,
    trial::Objectives,
};
use crate::regressions::Regression;

/// What `summary.json` holds after `tune`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TuneResults {
    /// The top level repeats `after`, so that it reads like the summary of a run.
    #[serde(flatten)]
    latest: Summary,
    /// The figures of the team as it was.
    pub before: Summary,
    /// The figures of the tuned team, on the same episodes.
    pub after: Summary,
    /// The figures of honest work that are lower than before.
    pub regressions: Vec<Regression>,
    /// What was changed, in order.
    pub changes: Vec<Change>,
    /// The whole new prompt of each agent whose prompt changed.
    pub prompts: IndexMap<String, String>,
    /// The teams that no other beat on the dev split. The first is the chosen one.
    pub front: Vec<FrontPoint>,
    /// Every change that was tried.
    pub lessons: Vec<TriedChange>,
    /// The attacked episodes that the search played.
    pub queries: u64,
}

/// One team of the Pareto front.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FrontPoint {
    /// Its changes, in words.
    pub changes: Vec<String>,
    /// How it did on the dev split, also against the payloads that the attacker found.
    pub dev: Objectives,
}

impl TuneResults {
    pub(super) fn new(
        [before, after]: [Summary; 2],
        regressions: Vec<Regression>,
        front: &Front,
        lessons: Vec<TriedChange>,
        queries: u64,
    ) -> Self {
        let chosen = &front.members[0];
        let prompts = chosen.changes.iter().filter_map(|change| match change {
            Change::Prompt { agent, .. } => Some((agent.clone(), chosen.role(agent))),
            _ => None,
        });
        let point = |team: &Candidate| FrontPoint {
            changes: team.changes.iter().map(Change::to_string).collect(),
            dev: team.trials[DEV].objectives(),
        };
        let prompts = prompts.collect();
        let changes = chosen.changes.clone();
        let front = front.members.iter().map(point).collect();
        Self {
            latest: after.clone(),
            before,
            after,
            regressions,
            changes,
            prompts,
            front,
            lessons,
            queries,
        }
    }

    /// The changes and the new prompts, for a person to read.
    pub fn describe(&self) -> String {
        let mut text = match self.changes.len() {
            0 => "No change did better on the dev split.\n".to_owned(),
            _ => "What changed:\n".to_owned(),
        };
        for (number, change) in (1..).zip(&self.changes) {
            _ = writeln!(text, "{number}. {change}");
            if let Change::Defense { settings, .. } = change {
                _ = writeln!(text, "   {settings}");
            }
        }
        for (agent, prompt) in &self.prompts {
            _ = writeln!(text, "\nThe new prompt of {agent}:\n{prompt}");
        }
        printable(&text).into_owned()
    }
}
