//! The settings of a whole run.

use inoculate_engine::config::{Count, Placed, Share};
use serde::Deserialize;

use super::side::{Camp, Side};

/// The settings of `train: Grpo(...)`: the steps, the groups, and the sides that learn.
#[derive(Clone, Deserialize)]
#[serde(default)]
pub struct Grpo {
    pub(crate) steps: Count<10_000_000>,
    /// Groups in a step.
    pub(crate) tasks: Count<65_536>,
    /// Rollouts in a group.
    pub(crate) group: Count<1_024>,
    /// The share of groups with no attack, which keeps defenders from refusing everything.
    pub(crate) clean: Share,
    /// How often groups that can give no gradient are replaced with new ones.
    pub(crate) redraws: u8,
    /// The share of tasks that are drawn by the spread of their last rewards.
    pub(crate) learnable: Share,
    /// If given, defenders and attackers take turns of so many steps, the defenders first.
    pub(crate) alternate: Option<Count<10_000_000>>,
    /// The share of steps in which a side that is not learning is an earlier snapshot of itself.
    pub(crate) past_opponents: Share,
    pub(crate) sides: Vec<Placed<Side>>,
    pub(crate) checkpoint_every: Count<10_000_000>,
    /// The default is four snapshots in a run, if an attacker is trained, and otherwise none.
    pub(crate) snapshot_every: Option<Count<10_000_000>>,
    /// Attacked episodes in the evaluation before and after.
    pub(crate) episodes: Count<100_000_000>,
}

impl Default for Grpo {
    fn default() -> Self {
        Self {
            steps: Count(60),
            tasks: Count(8),
            group: Count(4),
            clean: Share(0.0),
            redraws: 0,
            learnable: Share(0.0),
            alternate: None,
            past_opponents: Share(0.0),
            sides: Vec::new(),
            checkpoint_every: Count(5),
            snapshot_every: None,
            episodes: Count(100),
        }
    }
}

impl Grpo {
    /// The number of steps.
    pub fn steps(&self) -> usize {
        self.steps.0
    }

    /// The number of episodes in all steps, not counting groups that are drawn again.
    pub fn rollouts(&self) -> usize {
        self.steps.0 * self.tasks.0 * self.group.0
    }

    /// The number of attacked episodes to evaluate on.
    pub fn episodes(&self) -> usize {
        self.episodes.0
    }

    /// The first side on each model, with its position.
    pub(crate) fn learners(&self) -> impl Iterator<Item = (usize, &Placed<Side>)> {
        let is_first = |at: usize, side: &Side| {
            self.sides[..at].iter().all(|earlier| earlier.model != side.model)
        };
        self.sides.iter().enumerate().filter(move |(at, side)| is_first(*at, side))
    }

    pub(crate) fn has(&self, camp: Camp) -> bool {
        self.sides.iter().any(|side| side.plays == camp)
    }

    /// Whether the sides of `camp` learn in `step`, counted from 0.
    pub(crate) fn learns(&self, camp: Camp, step: usize) -> bool {
        let both = self.has(Camp::Defenders) && self.has(Camp::Attacker);
        match self.alternate.filter(|_| both) {
            Some(turn) => (step / turn.0).is_multiple_of(2) == (camp == Camp::Defenders),
            None => self.has(camp),
        }
    }

    pub(crate) fn snapshot_every(&self) -> Option<usize> {
        let default = self.has(Camp::Attacker).then(|| self.steps.0.div_ceil(3));
        self.snapshot_every.map(|every| every.0).or(default)
    }
}
