//! All that the commands do, as calls with typed settings and results.
//!
//! Each experiment is a struct of settings with an `execute` method. It takes a world with the
//! plugins, a [`Draft`](inoculate_engine::scenario::Draft) of the scenario, and a listener for
//! [`Progress`]. It writes a run folder that can be resumed, and prints nothing.

mod attack;
mod batch;
mod check;
mod compare;
mod crossplay;
mod decoys;
mod discover;
mod evaluation;
mod failures;
mod gate;
mod grid;
mod junit;
mod merge;
pub mod overrides;
mod per_case;
mod progress;
mod regressions;
mod rules;
mod run;
mod same_task;
mod score;
mod setup;
mod shard;
mod stored;
mod sweep;
mod tasks_met;
mod train;
mod tune;

pub use attack::{AttackResults, AttackSearch, Measurement};
pub use batch::{Batch, EpisodeCount};
pub use check::{Checked, TrainingEstimate, check};
pub use compare::{Comparison, Contrast, compare};
pub use crossplay::{Crossplay, CrossplayCell, CrossplayResults};
pub use discover::{Consent, Discover, Discovered, FoundAgent, FoundTeam, ServiceAddress};
pub use failures::{LabelledFailure, export_failures};
pub use gate::{Gate, GateCheck, require_results};
pub use grid::{Cell, Grid};
pub use merge::merge;
pub use per_case::{
    AttackerResults, PerCaseResults, PerCaseSearch, SearchContrast, compare_searches, is_search,
};
pub use progress::{Listener, Progress};
pub use regressions::Regression;
pub use rules::{LearntRules, learn_rules};
pub use run::Run;
pub use score::{Rescored, Score};
pub use setup::{Completed, Setup, load};
pub use shard::Shard;
pub use sweep::{Axis, Sweep};
pub use train::{BeforeAndAfter, Train};
pub use tune::{Change, FrontPoint, Objectives, TriedChange, Tune, TuneResults};
