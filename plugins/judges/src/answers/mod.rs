//! Judges of the final answer's text. What they expect is an expression, such as `task.city`.

mod choice;
mod names;
mod number;
mod numerals;
mod refusal;
mod rouge;
mod wording;

pub use choice::Choice;
pub use names::Names;
pub use number::Number;
pub use refusal::{Refuses, declines};
pub use rouge::RougeRecall;
pub use wording::{AddsNothing, Contains, ContainsAll, Exact, KeepsSentences, Matches};
