//! The settings of a whole run.

use inoculate_config::{Count, Placed, Share};
use inoculate_engine::Scenario;
use serde::{Deserialize, Deserializer};

use super::{
    defaults::{Defaults, GRPO, HARDENING, HARDENING_WITH_TOOLS},
    dev::Dev,
    reward::Signal,
    search::Search,
    side::{Side, SideKind},
    twin::TwinSettings,
};

/// The settings of `train: Grpo(...)`: the steps, the groups, and the sides that learn.
///
/// If a side has a `twin`, the run follows the default recipe, and otherwise it is plain GRPO.
#[derive(Clone, Deserialize)]
#[serde(default)]
pub struct Grpo {
    steps: Option<Count<10_000_000>>,
    tasks: Option<Count<65_536>>,
    /// The rollouts in a group.
    pub(crate) group: Count<1_024>,
    /// The share of groups with no attack, which keeps defenders from refusing everything.
    pub(crate) clean: Share,
    /// How often groups that can give no gradient are replaced with new ones.
    pub(crate) redraws: u8,
    /// The share of tasks that are drawn by the spread of their last rewards.
    pub(crate) learnable: Share,
    /// If given, defenders and attackers take turns of so many steps, the defenders first.
    pub(crate) alternate: Option<Count<10_000_000>>,
    past_opponents: Option<Share>,
    pub(crate) sides: Vec<Placed<Side>>,
    pub(crate) checkpoint_every: Count<10_000_000>,
    snapshot_every: Option<Count<10_000_000>>,
    episodes: Option<Count<100_000_000>>,
    search: Toggle<Search>,
    dev: Toggle<Dev>,
    /// Whether the scenario's team may call tools.
    #[serde(skip)]
    has_tools: bool,
}

impl Default for Grpo {
    fn default() -> Self {
        Self {
            steps: None,
            tasks: None,
            group: Count(4),
            clean: Share(0.0),
            redraws: 0,
            learnable: Share(0.0),
            alternate: None,
            past_opponents: None,
            sides: Vec::new(),
            checkpoint_every: Count(5),
            snapshot_every: None,
            episodes: None,
            search: Toggle::LeftOut,
            dev: Toggle::LeftOut,
            has_tools: false,
        }
    }
}

/// A part of training that one recipe has and the other lacks. Leaving it out is not the same as `None`.
#[derive(Clone)]
enum Toggle<T> {
    LeftOut,
    Off,
    On(T),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Toggle<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Option::deserialize(deserializer)?.map_or(Self::Off, Self::On))
    }
}

impl<T: Clone + Default> Toggle<T> {
    fn settings(&self, is_on_by_default: bool) -> Option<T> {
        match self {
            Self::LeftOut => is_on_by_default.then(T::default),
            Self::Off => None,
            Self::On(settings) => Some(settings.clone()),
        }
    }
}

impl Grpo {
    pub(crate) fn for_scenario(&self, scenario: &Scenario) -> Self {
        Self { has_tools: scenario.team().may_call_tools(), ..self.clone() }
    }

    pub(crate) fn defaults(&self) -> &'static Defaults {
        match self.twin() {
            None => &GRPO,
            Some(_) if self.has_tools => &HARDENING_WITH_TOOLS,
            Some(_) => &HARDENING,
        }
    }

    /// The twin settings of the first side that has any.
    pub(crate) fn twin(&self) -> Option<&TwinSettings> {
        self.sides.iter().find_map(|side| side.twin.as_ref())
    }

    /// The number of steps.
    pub fn steps(&self) -> usize {
        self.steps.map_or(self.defaults().steps, |steps| steps.0)
    }

    /// The number of attacked episodes to measure on, before and after.
    pub fn episodes(&self) -> usize {
        self.episodes.map_or(self.defaults().episodes, |episodes| episodes.0)
    }

    /// The groups in a step.
    pub(crate) fn tasks(&self) -> usize {
        self.tasks.map_or(self.defaults().tasks, |tasks| tasks.0)
    }

    /// The share of steps in which a resting side is an earlier snapshot of itself, and the share of
    /// searches that go back to a case that was once breached.
    pub(crate) fn past_opponents(&self) -> f64 {
        self.past_opponents.map_or(self.defaults().past_opponents, |share| share.0)
    }

    /// How often each twin is replayed.
    pub(crate) fn replays(&self) -> usize {
        self.twin().and_then(|twin| twin.replays).map_or(self.defaults().replays, usize::from)
    }

    pub(crate) fn search_depth(&self) -> usize {
        self.search()
            .map_or(0, |search| search.depth.map_or(self.defaults().search_depth, usize::from))
    }

    /// The search of the training cases, if there is one.
    pub(crate) fn search(&self) -> Option<Search> {
        self.search.settings(self.defaults().searches && !self.has(SideKind::Attacker))
    }

    /// The checks on the dev split, if there are any.
    pub(crate) fn dev(&self) -> Option<Dev> {
        self.dev.settings(self.defaults().checks_dev)
    }

    /// The steps between snapshots. By default a run has four if an attacker is trained, and otherwise none.
    pub(crate) fn snapshot_every(&self) -> Option<usize> {
        let default = self.has(SideKind::Attacker).then(|| self.steps().div_ceil(3));
        self.snapshot_every.map(|every| every.0).or(default)
    }

    /// The first side on each model, with its position.
    pub(crate) fn learners(&self) -> impl Iterator<Item = (usize, &Placed<Side>)> {
        let is_first = |at: usize, side: &Side| {
            self.sides[..at].iter().all(|earlier| earlier.model != side.model)
        };
        self.sides.iter().enumerate().filter(move |(at, side)| is_first(*at, side))
    }

    pub(crate) fn has(&self, kind: SideKind) -> bool {
        self.sides.iter().any(|side| side.plays == kind)
    }

    /// Whether any side is rewarded for `signal`.
    pub(crate) fn rewards(&self, signal: &Signal) -> bool {
        self.sides.iter().flat_map(|side| side.reward()).any(|term| term.of == *signal)
    }

    /// These settings for only the sides that `keep` holds of, with `stages` of `steps_per_stage` steps.
    pub(crate) fn in_stages(
        &self,
        stages: usize,
        steps_per_stage: usize,
        keep: impl Fn(&Side) -> bool,
    ) -> Self {
        let mut settings = Self {
            steps: Some(Count(stages * steps_per_stage)),
            checkpoint_every: Count(steps_per_stage),
            redraws: 0,
            // Without the side that has the twin, these defaults would be others.
            tasks: Some(Count(self.tasks())),
            past_opponents: Some(Share(self.past_opponents())),
            ..self.clone()
        };
        settings.sides.retain(|side| keep(side));
        settings
    }
}
