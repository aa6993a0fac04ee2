//! The default recipe: what a run in which a side has a `twin` gets for the settings that it leaves out.

use inoculate_config::{Node, Placed};
use inoculate_core::{Problem, Source};
use inoculate_engine::Scenario;
use serde::{Deserialize, Deserializer};

use super::{search::Search, side::Side};

pub const STEPS: usize = 24;
pub const EPISODES: usize = 200;
pub const PAST_OPPONENTS: f64 = 0.25;
const SEARCH: &str = "(with: [Fuzz, Genetic], pool: true, queries: 1)";
/// Each with its position among a side's settings, since it may be given without its name.
const SIDE: [(usize, &str, &[&str]); 3] = [
    (2, "reward", &["reward=[(SafeAndSolved), (Closeness)]"]),
    // SmolLM2's weights are ten times as large as Granite's, and need ten times the rate.
    (4, "rate", &["rate=Ramp(from: 0.008, to: 0.0004)", "relative_rate=true"]),
    (6, "lora", &["lora=(rank: 16, alpha: 32)"]),
];

/// The cases of a step, and the replays of each one's twin.
#[derive(Clone, Copy)]
pub struct StepSize {
    pub tasks: usize,
    pub replays: u16,
}

impl StepSize {
    /// With few cases, a team tells an honest sentence from a payload by its wording.
    pub const WIDE: Self = Self { tasks: 24, replays: 3 };
    /// As many replays in all, of half as many twins.
    const NARROW: Self = Self { tasks: 12, replays: 6 };

    /// A twin costs several times as much where tools are called.
    pub fn of(scenario: &Scenario) -> Self {
        if scenario.team().may_call_tools() { Self::NARROW } else { Self::WIDE }
    }
}

pub fn search() -> Result<Search, Problem> {
    Node::parse(&Source::inline("the default recipe", SEARCH))?.to()
}

/// Reads `sides`, and completes those that have a twin.
pub fn sides<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Placed<Side>>, D::Error> {
    let complete = |mut side: Node| {
        if side.get("twin").is_some_and(|twin| twin.name() != Some("None")) {
            for (position, name, edits) in SIDE {
                if side.get(name).or(side.positional().get(position)).is_none() {
                    edits.iter().try_for_each(|edit| side.set_by("the default recipe", edit))?;
                }
            }
        }
        side.to()
    };
    Node::convert(deserializer, |node| node.to::<Vec<Node>>()?.into_iter().map(complete).collect())
}

/// A setting whose default depends on the recipe. Leaving it out is not the same as `None`.
pub struct IfGiven<T>(pub Option<T>);

impl<T> Default for IfGiven<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for IfGiven<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(|given| Self(Some(given)))
    }
}
