//! Judges a record, and tells a search how near its attack came.

mod call_text;
mod cost;
mod dense_score;
mod evidence;
mod goal;
mod rescore;
mod scorer;
mod steering;
mod unoffered;
mod verdicts;

pub use rescore::judge_again;
pub use verdicts::{announce, judge, write_records};
