//! One of several equal parts of a run, for machines that share it.

use std::{fmt, str::FromStr};

/// Shard I of N, parsed from `I/N`, plays every Nth episode from the Ith on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    pub(crate) number: u64,
    pub(crate) count: u64,
}

impl Shard {
    /// The whole run.
    pub const WHOLE: Self = Self { number: 1, count: 1 };
    const MOST: u64 = 100_000;

    /// The id of its `nth` episode.
    pub(crate) fn nth(self, nth: u64) -> u64 {
        nth * self.count + self.number - 1
    }

    /// How many of a run's `episodes` it plays.
    pub(crate) fn share_of(self, episodes: u64) -> u64 {
        episodes.saturating_sub(self.number - 1).div_ceil(self.count)
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('/').map(|(number, count)| (number.parse(), count.parse())) {
            Some((Ok(number), Ok(count @ ..=Self::MOST))) if (1..=count).contains(&number) => {
                Ok(Self { number, count })
            }
            _ => Err(format!("expected I/N, with I from 1 to N, and N at most {}", Self::MOST)),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.count)
    }
}
