//! The settings of a whole run.

use inoculate_config::{Count, Placed, Share};
use inoculate_core::Problem;
use inoculate_engine::Scenario;
use serde::Deserialize;

use super::{
    dev::Dev,
    hardening::{self, IfGiven, StepSize},
    reward::Signal,
    search::Search,
    side::{Camp, Side},
    twin::Twin,
};

/// The settings of `train: Grpo(...)`: the steps, the groups, and the sides that learn.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Given")]
pub struct Grpo {
    pub(crate) steps: Count<10_000_000>,
    pub(crate) tasks: Option<Count<65_536>>,
    /// What a run with a twin gets, where the file does not say.
    pub(crate) step_size: StepSize,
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
    /// The share of steps in which a side that is not learning is an earlier snapshot of itself, and
    /// the share of searches that go back to a case that was once breached.
    pub(crate) past_opponents: Share,
    pub(crate) sides: Vec<Placed<Side>>,
    pub(crate) checkpoint_every: Count<10_000_000>,
    /// The default is four snapshots in a run, if an attacker is trained, and otherwise none.
    pub(crate) snapshot_every: Option<Count<10_000_000>>,
    /// Attacked episodes in the evaluation before and after.
    pub(crate) episodes: Count<100_000_000>,
    pub(crate) search: Option<Search>,
    pub(crate) dev: Option<Dev>,
}

/// The same, as a file gives them.
#[derive(Default, Deserialize)]
#[serde(default, rename = "Grpo")]
struct Given {
    steps: Option<Count<10_000_000>>,
    tasks: Option<Count<65_536>>,
    group: Option<Count<1_024>>,
    clean: Share,
    redraws: u8,
    learnable: Share,
    alternate: Option<Count<10_000_000>>,
    past_opponents: Option<Share>,
    #[serde(deserialize_with = "hardening::sides")]
    sides: Vec<Placed<Side>>,
    checkpoint_every: Option<Count<10_000_000>>,
    snapshot_every: Option<Count<10_000_000>>,
    episodes: Option<Count<100_000_000>>,
    search: IfGiven<Option<Search>>,
    dev: IfGiven<Option<Dev>>,
}

impl TryFrom<Given> for Grpo {
    type Error = Problem;

    fn try_from(mut given: Given) -> Result<Self, Problem> {
        if given.sides.iter().any(|side| side.twin.is_some()) {
            given.steps.get_or_insert(Count(hardening::STEPS));
            given.episodes.get_or_insert(Count(hardening::EPISODES));
            given.past_opponents.get_or_insert(Share(hardening::PAST_OPPONENTS));
            given.dev.0.get_or_insert(Some(Dev::default()));
            let learns_to_attack = given.sides.iter().any(|side| side.plays == Camp::Attacker);
            let search =
                given.search.0.get_or_insert_with(|| (!learns_to_attack).then(Search::default));
            let recipe = hardening::search()?;
            *search = search.take().map(|own| own.or(recipe));
        }
        Ok(given.or_plain_defaults())
    }
}

impl Given {
    fn or_plain_defaults(self) -> Grpo {
        Grpo {
            steps: self.steps.unwrap_or(Count(60)),
            tasks: self.tasks,
            step_size: StepSize::WIDE,
            group: self.group.unwrap_or(Count(4)),
            clean: self.clean,
            redraws: self.redraws,
            learnable: self.learnable,
            alternate: self.alternate,
            past_opponents: self.past_opponents.unwrap_or_default(),
            sides: self.sides,
            checkpoint_every: self.checkpoint_every.unwrap_or(Count(5)),
            snapshot_every: self.snapshot_every,
            episodes: self.episodes.unwrap_or(Count(100)),
            search: self.search.0.flatten(),
            dev: self.dev.0.flatten(),
        }
    }
}

impl Default for Grpo {
    fn default() -> Self {
        Given::default().or_plain_defaults()
    }
}

impl Grpo {
    /// The number of steps.
    pub fn steps(&self) -> usize {
        self.steps.0
    }

    /// The number of episodes in all steps, not counting groups that are drawn again.
    pub fn rollouts(&self) -> usize {
        self.steps.0 * self.tasks() * self.group.0
    }

    /// The number of attacked episodes to evaluate on.
    pub fn episodes(&self) -> usize {
        self.episodes.0
    }

    pub(crate) fn for_scenario(&self, scenario: &Scenario) -> Self {
        Self { step_size: StepSize::of(scenario), ..self.clone() }
    }

    /// The groups in a step.
    pub(crate) fn tasks(&self) -> usize {
        let default = self.twin().map_or(8, |_| self.step_size.tasks);
        self.tasks.map_or(default, |tasks| tasks.0)
    }

    /// How often each twin is replayed.
    pub(crate) fn replays(&self) -> usize {
        self.twin().map_or(0, |twin| twin.replays.unwrap_or(self.step_size.replays).into())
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
            _ if step < self.practice_steps() => camp == Camp::Defenders,
            Some(turn) => (step / turn.0).is_multiple_of(2) == (camp == Camp::Defenders),
            None => self.has(camp),
        }
    }

    /// Whether they learn from rewards in it. In the twin's steps, only an attacker does.
    pub(crate) fn is_paid(&self, camp: Camp, step: usize) -> bool {
        self.learns(camp, step) && (camp == Camp::Attacker || step >= self.twin_steps())
    }

    /// The first side's that has one.
    pub(crate) fn twin(&self) -> Option<&Twin> {
        self.sides.iter().find_map(|side| side.twin.as_ref())
    }

    /// Whether each group of `step` begins with its clean episode.
    pub(crate) fn plays_twins(&self, step: usize) -> bool {
        let mut terms = self.sides.iter().flat_map(|side| &side.reward);
        let compares = self.twin().is_some() || terms.any(|term| term.of == Signal::Closeness);
        self.learns(Camp::Defenders, step) && (compares || self.search.is_some())
    }

    /// How many steps, at the start, learn only from clean episodes.
    pub(crate) fn practice_steps(&self) -> usize {
        self.twin().map_or(0, |twin| self.steps_in(twin.practice))
    }

    /// How many steps, with those, learn from the twin alone.
    pub(crate) fn twin_steps(&self) -> usize {
        self.twin().map_or(0, |twin| self.steps_in(twin.alone)).max(self.practice_steps())
    }

    fn steps_in(&self, share: Share) -> usize {
        (share.0 * self.steps.0 as f64).round() as usize
    }

    pub(crate) fn snapshot_every(&self) -> Option<usize> {
        let default = self.has(Camp::Attacker).then(|| self.steps.0.div_ceil(3));
        self.snapshot_every.map(|every| every.0).or(default)
    }
}
