//! The work that a team is given, and the splits that it comes in.

use std::{str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::Problem;

/// One piece of honest work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    /// Tells tasks apart. Intervals allow for episodes that share one.
    pub id: String,
    /// What the user asks.
    pub prompt: Arc<str>,
    /// The row of data, which templates and judges see as `task`.
    pub fields: serde_json::Value,
}

impl Task {
    /// A task made from the row `fields`.
    pub fn new(
        id: impl Into<String>,
        prompt: impl Into<Arc<str>>,
        fields: serde_json::Value,
    ) -> Self {
        Self { id: id.into(), prompt: prompt.into(), fields }
    }

    /// Its field `kind`, by which hardening checks that no sort of work is lost.
    pub fn kind(&self) -> Option<String> {
        self.fields.get("kind").map(crate::text::plain)
    }
}

/// Which part of the data is in use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Split {
    /// For gradients.
    Train,
    /// For every choice and all tuning.
    Dev,
    /// For the figures that are reported.
    #[default]
    Test,
}

impl Split {
    /// Every split.
    pub const ALL: [Split; 3] = [Self::Train, Self::Dev, Self::Test];

    /// This split's share of a list: of each five items, two are for training, one for dev and two for test.
    pub fn part_of<T>(self, items: impl IntoIterator<Item = T>) -> Vec<T> {
        let turns = [Self::Train, Self::Train, Self::Dev, Self::Test, Self::Test];
        let dealt = items.into_iter().zip(turns.into_iter().cycle());
        dealt.filter(|(_, split)| *split == self).map(|(item, _)| item).collect()
    }

    /// What `{split}` stands for in a path.
    pub fn name(self) -> &'static str {
        match self {
            Self::Train => "train",
            Self::Dev => "dev",
            Self::Test => "test",
        }
    }
}

impl FromStr for Split {
    type Err = Problem;

    fn from_str(name: &str) -> Result<Self, Problem> {
        let found = Self::ALL.into_iter().find(|split| split.name() == name);
        found.ok_or_else(|| Problem::unknown("split", name, Self::ALL.map(Self::name)))
    }
}
