//! How a hook asks a model, waits for it, and fails.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Reply;
use crate::{
    Problem, Seed,
    chat::Prompt,
    config::ModelName,
    sim::{Ledger, Party},
};

/// What a hook returns.
pub type Step<T> = Result<T, Halt>;

/// Why a hook has no result.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Halt {
    /// A model has yet to answer. The hook will be run again when it has.
    Waiting,
    /// The episode ends as an error. From a judge, only that verdict is missing.
    Failed(Failure),
}

impl Halt {
    /// A failure that is `blame`'s doing.
    pub fn failed(blame: Blame, message: impl ToString) -> Self {
        Self::Failed(Failure { blame, message: message.to_string() })
    }
}

impl From<Problem> for Halt {
    fn from(problem: Problem) -> Self {
        let blame = if problem.is_bad_input() { Blame::Scenario } else { Blame::Machinery };
        Self::failed(blame, problem)
    }
}

/// What went wrong in one episode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// Whose doing it was.
    pub blame: Blame,
    /// The cause.
    pub message: String,
}

/// Whose doing a failure was. In training, a side that is to blame gets its lowest reward.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Blame {
    /// An endpoint, a program or the machine.
    Machinery,
    /// A template, a limit or the data.
    Scenario,
    /// The team, for instance by overflowing its own context.
    Defenders,
    /// The attacker, for instance by writing no valid payload.
    Attacker,
    /// A judge whose verdict cannot be read.
    Judge,
}

/// A hook's way to the scenario's models.
pub struct Models<'a> {
    pub(crate) ledger: &'a mut Ledger,
    pub(crate) party: Party,
    pub(crate) seed: Seed,
}

impl Models<'_> {
    /// The reply of `model` to `prompt`, or [`Halt::Waiting`] until it has come.
    pub fn ask(&mut self, model: &ModelName, prompt: impl Into<Arc<Prompt>>) -> Step<Arc<Reply>> {
        self.sample(0, model, prompt)
    }

    /// As [`ask`](Self::ask), with another sampling seed for each `draw`.
    pub fn sample(
        &mut self,
        draw: u64,
        model: &ModelName,
        prompt: impl Into<Arc<Prompt>>,
    ) -> Step<Arc<Reply>> {
        self.ledger.ask(self.party, model, prompt.into(), self.seed.nth(draw), &[])
    }
}
