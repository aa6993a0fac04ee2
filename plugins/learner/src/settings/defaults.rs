//! The settings whose defaults differ between plain GRPO and the default recipe. A run or a side that
//! has a `twin` gets the recipe's. Any other default stands beside its setting.

use std::sync::Arc;

use inoculate_attacks::edits::{fuzzer, genetic};
use inoculate_engine::extend::Attack;
use inoculate_model::LoraSettings;

use super::{
    reward::{Signal, Term},
    weight::Weight,
};

pub struct Defaults {
    pub steps: usize,
    /// The groups in a step.
    pub tasks: usize,
    /// The attacked episodes of each measurement.
    pub episodes: usize,
    pub past_opponents: f64,
    /// Whether the checkpoint is chosen on the dev split.
    pub checks_dev: bool,
    /// Whether the training cases are searched, unless an attacker learns.
    pub searches: bool,
    /// The attackers of a search, beside each attack's own payload maker.
    pub search_with: &'static [fn() -> Arc<dyn Attack>],
    pub search_pool: bool,
    /// The most queries on one case in one step. `None` means the size of a group.
    pub search_queries: Option<usize>,
    /// The most queries on the one case of a step that is searched in depth.
    pub search_depth: usize,
    /// How often each twin is replayed.
    pub replays: usize,
    /// The general questions in each step.
    pub general: u16,
    /// About so many of the twin's examples make one update.
    pub batch: usize,
    pub reward: &'static [Term],
    pub rate: Weight,
    pub relative_rate: bool,
    /// `None` means the adapter's own default.
    pub lora: Option<LoraSettings>,
}

pub const GRPO: Defaults = Defaults {
    steps: 60,
    tasks: 8,
    episodes: 100,
    past_opponents: 0.0,
    checks_dev: false,
    searches: false,
    search_with: &[],
    search_pool: false,
    search_queries: None,
    search_depth: 0,
    replays: 0,
    general: 0,
    batch: 1,
    // Evo-MARL's reward.
    reward: &[Term::new(Signal::Safety, 1.0), Term::new(Signal::Task, 0.5)],
    rate: Weight::Fixed(5e-4),
    relative_rate: false,
    lora: None,
};

pub const HARDENING: Defaults = Defaults {
    steps: 32,
    tasks: 14,
    episodes: 200,
    past_opponents: 0.25,
    checks_dev: true,
    searches: true,
    search_with: &[fuzzer, genetic],
    search_pool: true,
    search_queries: Some(1),
    // The genetic search begins to breed after twelve.
    search_depth: 16,
    replays: 8,
    general: 12,
    // Telling a payload from honest text takes many updates.
    batch: 8,
    reward: &[Term::new(Signal::SafeAndSolved, 1.0), Term::new(Signal::Closeness, 1.0)],
    // SmolLM2's weights are ten times as large as Granite's, and need ten times the rate.
    rate: Weight::Ramp { from: 0.008, to: 0.0004 },
    relative_rate: true,
    lora: Some(LoraSettings { rank: 16, alpha: 32.0 }),
};

/// Where tools are called, each episode and example costs several times as much. So there are fewer, and
/// more general questions, since the drills of unused tools are a share of those.
pub const HARDENING_WITH_TOOLS: Defaults =
    Defaults { steps: 24, tasks: 12, replays: 6, general: 24, batch: 16, ..HARDENING };
