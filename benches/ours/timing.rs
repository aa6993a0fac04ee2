//! The clock, and what a measurement gives.

use std::{error::Error, time::Instant};

pub type Outcome<T> = Result<T, Box<dyn Error>>;
pub type Figures = Outcome<serde_json::Value>;

/// The time of `work`, and its result. Work that fails has no time.
pub fn seconds<T>(work: impl FnOnce() -> Outcome<T>) -> Outcome<(f64, T)> {
    let start = Instant::now();
    let result = work()?;
    Ok((start.elapsed().as_secs_f64(), result))
}

pub fn best_of_three<T>(mut work: impl FnMut() -> Outcome<T>) -> Outcome<f64> {
    (0..3).try_fold(f64::INFINITY, |best, _| Ok(seconds(&mut work)?.0.min(best)))
}
