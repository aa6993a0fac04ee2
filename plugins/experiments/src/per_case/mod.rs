//! A search of each case: every attacker has so many queries on it, and stops at its first breach.

mod compare;
mod learned;
mod results;
mod roster;
mod settings;
mod study;
mod tries;

pub use compare::{SearchContrast, compare_searches, is_search};
pub use results::{AttackerResults, PerCaseResults};
pub use settings::PerCaseSearch;
pub(crate) use tries::{search_targets, within_tries};
