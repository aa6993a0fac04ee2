//! A first guess at how long a run of training will take.

use std::time::Duration;

use inoculate_engine::extend::{DevChecks, TrainingBudget};

use super::pace::Pace;

/// The first cases of the first measurement are timed.
pub const TIMED_CASES: u64 = 8;

/// A rollout with its share of the update takes about as long as a case with its twin.
pub fn in_words(
    pace: Pace,
    budget: TrainingBudget,
    dev: Option<DevChecks>,
    limit: Option<Duration>,
) -> String {
    let checked = dev.map_or(0, |dev| dev.episodes * budget.steps.div_ceil(dev.every));
    let cases = checked + budget.steps * budget.rollouts_per_step;
    let seconds = pace.case_seconds * cases as f64 + 2.0 * pace.measurement(budget.episodes as u64);
    let time = match (seconds / 60.0).round() {
        ..2.0 => "a minute or two".to_owned(),
        minutes @ ..120.0 => format!("roughly {minutes} minutes"),
        minutes => format!("roughly {:.0} hours", minutes / 60.0),
    };
    let hint = match limit {
        Some(limit) if limit.as_secs_f64() < seconds => "; --minutes will stop it sooner",
        None if seconds > 600.0 => "; --minutes sets a limit",
        _ => "",
    };
    let cut =
        pace.cut_to.map(|cases| format!(". To fit, each measurement has only {cases} episodes"));
    format!("All {} steps will take {time}{hint}{}", budget.steps, cut.unwrap_or_default())
}
