//! The default recipe. The clean twin is the teacher: under attack, an agent is to do what it does
//! with no attack.
//!
//! A step plays its twins, searches their cases for payloads, replays the twins with further payloads,
//! and imitates them. Its [`Phase`](crate::plan::Phase) says which of these it does, and whether GRPO
//! joins in. Plain GRPO plays its groups from twins too, if it has a `search` or rewards `Closeness`.

mod batches;
mod drills;
mod general;
mod imitation;
mod opponents;
mod play;
mod search;
mod turns;
mod twins;
mod update;

pub use opponents::{Opponents, SavedOpponents};
pub use play::{play_from_twins, plays_twins};
pub use update::{clean_prompts, update};
