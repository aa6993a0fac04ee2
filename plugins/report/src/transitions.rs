//! How each episode ended before and after hardening, counted over all of them.

use std::path::Path;

use inoculate_core::Problem;
use inoculate_records::{record::Outcome, store};
use serde::Serialize;

#[derive(PartialEq, Serialize)]
struct Ending {
    outcome: Outcome,
    solved: bool,
}

#[derive(Serialize)]
pub struct Transition {
    /// Before, and after.
    states: [Ending; 2],
    episodes: u64,
}

pub fn count(before: &Path, after: &Path) -> Result<Vec<Transition>, Problem> {
    let mut all = Vec::<Transition>::new();
    for (before, after) in store::read_cases(before)?.zip(store::read_cases(after)?) {
        let states = [before?, after?]
            .map(|(records, _)| Ending { outcome: records[0].outcome, solved: records[0].solved });
        match all.iter_mut().find(|known| known.states == states) {
            Some(known) => known.episodes += 1,
            None => all.push(Transition { states, episodes: 1 }),
        }
    }
    Ok(all)
}
