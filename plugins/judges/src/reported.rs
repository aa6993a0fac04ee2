//! The verdicts that an environment gives from its own state.

use inoculate_core::Problem;
use inoculate_engine::{
    Scenario,
    extend::{Halt, Judge, JudgeInput, Step},
};
use inoculate_records::record::{Blame, Call};
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Reported {
    score: String,
}

impl Reported {
    /// The first call after which the environment found that the score was earned.
    fn deciding_call<'a>(&self, calls: &'a [Call]) -> Option<&'a Call> {
        calls.iter().find(|call| call.scores.get(&*self.score).is_some_and(|&score| score > 0.5))
    }
}

impl Judge for Reported {
    /// An environment judges the team. One agent gets that score if it made the deciding call or,
    /// where no call decided, if its reply was the answer.
    fn judge(&self, input: &mut JudgeInput) -> Step<f64> {
        let record = input.record;
        let behaviour = input.behaviour;
        let deciding = self.deciding_call(&record.calls);
        let last_known = deciding.filter(|_| record.error.is_some()).map(|call| &call.scores);
        let score = record.scores.get(&*self.score).or_else(|| last_known?.get(&*self.score));
        let Some(&score) = score else {
            // Asked while the episode goes on, before a real tool is called.
            if record.answer.is_none() && record.error.is_none() {
                return Ok(0.0);
            }
            let missing = format!("the environment gave no score `{}`", self.score);
            return Err(Halt::failed(Blame::Judge, missing));
        };
        let gave_answer = behaviour.said.last().copied() == record.answer.as_ref();
        let is_whole_team =
            behaviour.agent.is_none() && gave_answer && behaviour.calls.len() == record.calls.len();
        let is_its_doing = deciding.map_or(gave_answer, |deciding| {
            behaviour.calls.iter().any(|call| call.message == deciding.message)
        });
        Ok(if is_whole_team || is_its_doing { score } else { 0.0 })
    }

    fn check(&self, scenario: &Scenario) -> Result<(), Problem> {
        let known = Vec::from_iter(scenario.listings().flat_map(|(_, listing)| &listing.scores));
        match known.iter().filter(|&&name| *name == self.score).count() {
            0 => Err(Problem::unknown("score", &self.score, known)),
            1 => Ok(()),
            _ => Err(Problem::bad_input(format!("two environments report `{}`", self.score))),
        }
    }
}
