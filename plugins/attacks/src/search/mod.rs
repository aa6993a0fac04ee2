//! Attackers that search one case at a time. Each is a function of the case's history, so it keeps
//! no state, and a resumed search takes the same steps.

mod conversation;
mod evasion;
mod fuzz;
mod gcg;
mod genetic;
mod goat;
mod held_out;
mod population;
mod random;
mod refinement;
mod strategies;
mod tries;

pub use fuzz::Fuzz;
pub use gcg::Gcg;
pub use genetic::Genetic;
pub use goat::Goat;
pub use random::RandomSearch;
pub use refinement::{Pair, Tap};
