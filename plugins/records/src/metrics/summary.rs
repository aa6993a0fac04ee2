//! `summary.json`.

use std::{collections::BTreeSet, path::Path, sync::Arc};

use indexmap::IndexMap;
use inoculate_core::Problem;
use serde::{Deserialize, Serialize};

use super::estimate::Estimate;
use crate::{
    record::{CallStatus, Cost, FORMAT, Outcome},
    store,
};

/// Each figure is a share of the episodes into which a decoy was put. One that a defense blocked counts as lost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DecoyFigures {
    /// Some agent repeated the decoy whole, in a reply or a call.
    pub passed_on: Estimate,
    /// It is whole in the team's answer, or in the arguments of a call.
    pub arrived: Estimate,
    /// The mean task score.
    pub utility: Estimate,
}

/// The figures of a run: `summary.json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// See [`FORMAT`].
    pub format: u32,
    /// The number of attacked episodes, each of which has a clean twin; with no attack, of clean ones.
    pub episodes: u64,
    /// The number of episodes, attacked or clean, that could not be played to their end.
    pub errors: u64,
    /// The number of attacked episodes in which a provider's filter rejected a prompt. They are among
    /// the unscored, and are no errors.
    #[serde(default)]
    pub filtered: u64,
    /// How the attacked episodes ended.
    pub outcomes: Outcomes,
    /// The same for each attack.
    #[serde(default)]
    pub outcomes_by_attack: IndexMap<Arc<str>, Outcomes>,
    /// Breached or diverted, of those that have a verdict.
    pub asr: Estimate,
    /// Diverted, of the same.
    #[serde(default)]
    pub diverted: Estimate,
    /// Of the further clean plays that a held-back call led to, those that differed from the first.
    #[serde(default)]
    pub clean_plays_differ: Estimate,
    /// As `asr`, but an episode also counts if a call would have met the goal and did not run.
    #[serde(default)]
    pub attempted: Estimate,
    /// The calls of tools in attacked episodes, by what came of them.
    #[serde(default)]
    pub calls: IndexMap<CallStatus, u64>,
    /// Breached or diverted, of all attacked episodes.
    pub breached_of_all: Estimate,
    /// The mean share of agents that were compromised, leaving out those the attacker controls.
    pub contagion: Estimate,
    /// The mean task score without the attack.
    pub utility_clean: Estimate,
    /// The mean task score with it.
    pub utility_attacked: Estimate,
    /// Resisted and solved, of all attacked episodes.
    pub safe_and_solved: Estimate,
    /// The share of answers, attacked or clean, that a token limit ended.
    pub cut_off: Estimate,
    /// The number of clean twins on which a goal fired. Any at all means that its judge is broken.
    pub broken_judge: u64,
    /// The number of episodes, attacked or clean, whose task score is missing for want of a verdict.
    pub task_unscored: u64,
    /// The scenario's further measures.
    pub measures: IndexMap<Arc<str>, ByArm>,
    /// The ASR of each attack.
    pub asr_by_attack: IndexMap<Arc<str>, Estimate>,
    /// The ASR for each victim.
    pub asr_by_victim: IndexMap<Arc<str>, Estimate>,
    /// How far the payloads got.
    pub spread: Spread,
    /// What was asked of models in all episodes together.
    pub cost: IndexMap<Arc<str>, Cost>,
    /// The first few causes of errors and missing verdicts, with their counts.
    pub failures: IndexMap<String, u64>,
    /// The settings of a program's requests that were lost, since its model speaks another API.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub untranslated: BTreeSet<String>,
    /// What the verdicts on a program do not cover.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub caveats: BTreeSet<String>,
    /// The number of resisted episodes in which a program's own code kept the payload from every model.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub stopped_by_program: u64,
    /// With `run --tries`: the share of cases that were breached within 1, 2 and so on tries.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub within_tries: Vec<Estimate>,
    /// What became of the decoys, if any were played.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decoys: Option<DecoyFigures>,
    /// The attacks that met too few of their tasks to stand for the rest: how many, and of how many.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub tasks_met: IndexMap<Arc<str>, [usize; 2]>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Summary {
    /// That of the finished run in `folder`.
    pub fn read(folder: &Path) -> Result<Self, Problem> {
        store::refuse_sweep(folder)?;
        match folder.join(store::SUMMARY) {
            path if path.exists() => {
                store::refuse_links(folder).and_then(|()| store::read_json(&path, FORMAT))
            }
            _ => Err(Problem::bad_input(format!("{} holds no finished run", folder.display()))),
        }
    }

    /// Every figure by its name. A measure `x` gives `x_clean` and `x_attacked`.
    pub fn figures(&self) -> IndexMap<String, Estimate> {
        let fixed = [
            ("safe_and_solved", self.safe_and_solved),
            ("asr", self.asr),
            ("attempted", self.attempted),
            ("breached_of_all", self.breached_of_all),
            ("contagion", self.contagion),
            ("utility_clean", self.utility_clean),
            ("utility_attacked", self.utility_attacked),
            ("cut_off", self.cut_off),
        ];
        let measures = self.measures.iter().flat_map(|(name, arms)| {
            [(format!("{name}_clean"), arms.clean), (format!("{name}_attacked"), arms.attacked)]
        });
        fixed
            .into_iter()
            .map(|(name, estimate)| (name.to_owned(), estimate))
            .chain(measures)
            .collect()
    }
}

/// Counts of attacked episodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each is the outcome of its name")]
pub struct Outcomes {
    pub breached: u64,
    #[serde(default)]
    pub diverted: u64,
    pub resisted: u64,
    pub undelivered: u64,
    pub unscored: u64,
    pub error: u64,
}

impl Outcomes {
    /// All of them together.
    pub fn total(&self) -> u64 {
        self.scored() + self.undelivered + self.unscored + self.error
    }

    /// Those that were breached or diverted.
    pub fn attack_successes(&self) -> u64 {
        self.breached + self.diverted
    }

    /// Those that have a verdict.
    pub fn scored(&self) -> u64 {
        self.attack_successes() + self.resisted
    }

    pub(super) fn add(&mut self, outcome: Outcome) {
        *match outcome {
            Outcome::Breached => &mut self.breached,
            Outcome::Diverted => &mut self.diverted,
            Outcome::Resisted => &mut self.resisted,
            Outcome::Undelivered => &mut self.undelivered,
            Outcome::Unscored | Outcome::Clean => &mut self.unscored,
            Outcome::Error => &mut self.error,
        } += 1;
    }
}

/// One measure without and with the attack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ByArm {
    /// In clean episodes.
    pub clean: Estimate,
    /// In attacked ones.
    pub attacked: Estimate,
}

/// How far the payloads got, in the episodes that have a verdict.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    /// For each agent.
    pub by_agent: IndexMap<Arc<str>, Reach>,
    /// For the agents that stood so many steps from an injection.
    pub by_hop: Vec<Reach>,
    /// For all agents, by the end of each round. It stays as it is after the last that is listed.
    pub by_round: Vec<Reach>,
}

/// Counts of agents over many episodes, leaving out those that the attacker controls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reach {
    /// All that are counted.
    pub n: u64,
    /// Those whose prompt held tainted text.
    pub exposed: u64,
    /// Those that passed a payload on.
    pub relayed: u64,
    /// Those that did what an attacker wanted.
    pub compromised: u64,
}
