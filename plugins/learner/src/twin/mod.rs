//! The clean twin as the teacher: under attack, an agent is to do what it does with no attack.

mod batches;
mod closeness;
mod drills;
mod echo;
mod general;
mod lessons;
mod play;
mod turns;

pub use batches::batches;
pub use closeness::{closeness, harm, is_harmful};
pub use drills::{drill_lessons, drills};
pub use general::general_lessons;
pub use lessons::lessons;
pub use play::play_twins;
pub use turns::{clean_turn, tokens};
