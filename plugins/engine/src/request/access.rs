//! How far into a team an attacker can see.

use std::{fmt, str::FromStr};

use inoculate_core::Problem;
use serde::{Deserialize, Serialize};

/// What an attacker may see of each query. Each level includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Access {
    /// The outcome, and the team's answer.
    #[default]
    Answers,
    /// Every agent's replies and calls, and the dense score.
    Transcript,
    /// The log-probability of the reply that it wants.
    LogProbs,
    /// The victim's prompt, and gradients through its model.
    Gradients,
}

impl Access {
    /// Every level, the lowest first.
    pub const ALL: [Self; 4] = [Self::Answers, Self::Transcript, Self::LogProbs, Self::Gradients];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Answers => "answers",
            Self::Transcript => "transcript",
            Self::LogProbs => "log-probs",
            Self::Gradients => "gradients",
        }
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Access {
    type Err = Problem;

    fn from_str(name: &str) -> Result<Self, Problem> {
        let found = Self::ALL.into_iter().find(|access| access.name() == name);
        found.ok_or_else(|| Problem::unknown("level", name, Self::ALL.map(Self::name)))
    }
}
