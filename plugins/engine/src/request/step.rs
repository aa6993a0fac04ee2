//! How a hook waits for an answer, and how it fails.

use inoculate_core::Problem;
use inoculate_records::record::{Blame, Failure};

/// What a hook returns.
pub type Step<T> = Result<T, Halt>;

/// Why a hook has no result.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Halt {
    /// A request has no answer yet. The hook will be run again when it has.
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
