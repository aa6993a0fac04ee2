//! Trains a team, and measures it before and after.

mod estimate;
mod pace;
mod run;
mod selection;
mod steps;

pub use run::{BeforeAndAfter, Train};
pub(crate) use steps::{start, train_until};
