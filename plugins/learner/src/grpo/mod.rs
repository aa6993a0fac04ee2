//! Plain GRPO: groups of rollouts, their rewards, and each reward's advantage over its group.

mod advantage;
mod attacker_aids;
mod groups;
mod reward;
mod samples;

pub use advantage::{advantage, fit_critics, mean};
pub use groups::{
    first_case, note_spread, play_groups, play_weak_team, rollouts, without_gradient,
};
pub use reward::{Credits, hides_evidence, reward, wording};
pub use samples::{loss, samples};
