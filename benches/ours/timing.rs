//! The clock, and what a measurement gives.

use std::{error::Error, time::Instant};

pub type Figures = Result<serde_json::Value, Box<dyn Error>>;

pub fn seconds<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let start = Instant::now();
    let result = work();
    (start.elapsed().as_secs_f64(), result)
}

pub fn best_of_three<T>(mut work: impl FnMut() -> T) -> f64 {
    (0..3).map(|_| seconds(&mut work).0).fold(f64::INFINITY, f64::min)
}
