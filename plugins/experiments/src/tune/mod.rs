//! Hardening without weights: a search of the prompts, the defenses and the topology.
//!
//! A change is proposed from the failures on the training split, and is kept if it mends some. The
//! teams that result compete on the dev split, where an attacker adapts to the best of them.

mod candidate;
mod change;
mod filters;
mod front;
mod library;
mod prefix;
mod reflection;
mod results;
mod roles;
mod run;
mod search;
mod suite;
mod trial;

pub use change::{Change, TriedChange};
pub use results::{FrontPoint, TuneResults};
pub use run::Tune;
pub use trial::Objectives;
