//! A search of each case: every attacker has so many queries on it, and stops at its first breach.

mod confirm;
mod learned;
mod results;
mod roster;
mod searcher;
mod settings;
mod study;

pub use results::{AttackerResults, PerCaseResults};
pub(crate) use roster::Attacker;
pub(crate) use searcher::{Searcher, Target, recorded, within_tries};
pub use settings::PerCaseSearch;
