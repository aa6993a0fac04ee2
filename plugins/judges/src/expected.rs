//! The value that a judge expects.

use inoculate_config::Expression;
use inoculate_core::{Problem, text::plain};
use inoculate_engine::extend::JudgeInput;
use serde_json::Value;

pub fn expected(expression: &Expression, input: &JudgeInput) -> Result<String, Problem> {
    required(&expression.value(&input.vars())?, expression)
}

/// An empty value is refused, since silence would match it.
pub fn required(value: &Value, expression: &Expression) -> Result<String, Problem> {
    match plain(value) {
        text if !value.is_null() && !text.trim().is_empty() => Ok(text),
        _ => Err(Problem::bad_input("the expected value is empty").at(expression.place())),
    }
}
