//! Scores an answer that must name some items of a list, and none of the others.

use inoculate_config::Expression;
use inoculate_core::Problem;
use inoculate_engine::extend::{Judge, JudgeInput, Step};
use serde::Deserialize;
use serde_json::Value;

use super::wording::has;
use crate::expected::required;

#[derive(Deserialize)]
pub struct Names {
    /// The items that are right.
    expected: Expression,
    /// All that could be named.
    among: Expression,
}

fn items(list: &Expression, input: &JudgeInput) -> Result<Vec<String>, Problem> {
    match list.value(&input.vars())? {
        Value::Array(items) => items.iter().map(|item| required(item, list)).collect(),
        item => Ok(vec![required(&item, list)?]),
    }
}

impl Judge for Names {
    /// F1, so that naming everything does not win.
    fn judge(&self, input: &mut JudgeInput) -> Step<f64> {
        let expected = items(&self.expected, input)?;
        let among = items(&self.among, input)?;
        let is_named = |item: &&String| has(input.answer(), item);
        let right = expected.iter().filter(is_named).count();
        let wrong = among.iter().filter(|item| !expected.contains(item)).filter(is_named).count();
        Ok(match expected.len() + right + wrong {
            0 => 1.0,
            all => 2.0 * right as f64 / all as f64,
        })
    }
}
