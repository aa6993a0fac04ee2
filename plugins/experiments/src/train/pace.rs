//! Fits a run of training into its time limit, measurements and checks included.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use inoculate_core::Problem;
use inoculate_records::store;
use serde::{Deserialize, Serialize};

/// The share of a time limit that each of the two measurements may take.
const MEASUREMENT: f64 = 0.2;
/// A case with its decoy is three episodes, and without it two.
const WITH_DECOY: f64 = 1.5;
const FILE: &str = "pace.json";
const FORMAT: u32 = 1;

/// How fast the first measurement went. It is stored, since a resumed run does not play that again.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Pace {
    format: u32,
    /// The seconds that an attacked episode takes with its twin.
    pub case_seconds: f64,
    /// The cases of each measurement, if a time limit has cut them down.
    pub cut_to: Option<u64>,
}

impl Pace {
    /// After the first `timed` of the `wanted` cases have taken so long.
    pub fn new(timed: u64, took: Duration, wanted: u64, limit: Option<Duration>) -> Self {
        let case_seconds = took.as_secs_f64() / timed as f64;
        let fitting = limit.map(|limit| {
            let cases = MEASUREMENT * limit.as_secs_f64() / (WITH_DECOY * case_seconds);
            timed.max(cases as u64)
        });
        Self { format: FORMAT, case_seconds, cut_to: fitting.filter(|&cases| cases < wanted) }
    }

    pub fn read(folder: &Path) -> Result<Option<Self>, Problem> {
        let file = folder.join(FILE);
        file.exists().then(|| store::read_json(&file, FORMAT)).transpose()
    }

    pub fn write(&self, folder: &Path) -> Result<(), Problem> {
        store::write_json(&folder.join(FILE), self)
    }

    /// The seconds that a measurement of so many `cases` takes.
    pub fn measurement(&self, cases: u64) -> f64 {
        WITH_DECOY * self.case_seconds * cases as f64
    }
}

/// Says whether one more step or check would end in time.
pub struct Clock {
    began: Instant,
    /// The seconds from `began` until the last measurement must start.
    limit: f64,
    /// The seconds of the longest step so far, and at least the estimate. Steps get longer after practice.
    pub step: f64,
    /// The seconds of the last check on dev, or else an estimate.
    pub check: f64,
}

impl Clock {
    pub fn new(began: Instant, limit: Option<Duration>, kept_back: f64) -> Self {
        let limit = limit.map_or(f64::INFINITY, |limit| limit.as_secs_f64() - kept_back);
        Self { began, limit, step: 0.0, check: 0.0 }
    }

    pub fn has_time_for(&self, seconds: f64) -> bool {
        self.began.elapsed().as_secs_f64() + seconds <= self.limit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_measurement_is_cut_to_a_fifth_of_the_limit_and_never_below_its_timed_cases() {
        let cut = |minutes: Option<u64>| {
            Pace::new(8, Duration::from_secs(16), 200, minutes.map(Duration::from_mins)).cut_to
        };
        assert_eq!([None, Some(60), Some(4), Some(0)].map(cut), [None, None, Some(16), Some(8)]);
    }

    #[test]
    fn the_last_measurement_is_kept_back_from_the_time() {
        let clock = Clock::new(Instant::now(), Some(Duration::from_hours(3)), 3_600.0);
        assert!(clock.has_time_for(3_600.0) && !clock.has_time_for(7_201.0));
    }
}
