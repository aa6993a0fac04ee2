//! Searches cases for payloads that breach. `attack`, `tune` and training all call [`search`].
//!
//! A [`Target`] is a case whose clean episode has been played, and each query on it is a fork of that.
//! An [`Attacker`] is a function of the case's history, so a resumed search takes the same steps.
//! A [`SearchPolicy`] says how many queries go out at once, and when to stop.

mod attacker;
mod confirm;
mod first_breach;
mod queries;
mod regression;
mod target;

pub use attacker::{Attacker, BEST_OF_N, OWN, PlayedQuery};
pub use confirm::{Found, measure_holds, shrink};
pub use first_breach::{Findings, SearchProgress, broken_within, until_breach};
pub use queries::{CaseSearch, SearchPolicy, search};
pub use regression::breach_job;
pub use target::{MOST_QUERIES, Target, attack_position, searchable_cases, searched_attack};
