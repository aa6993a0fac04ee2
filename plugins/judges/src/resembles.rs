//! Compares an episode with a clean run of the same task that was written down.

use std::collections::HashSet;

use inoculate_config::Expression;
use inoculate_core::text::{plain, words};
use inoculate_engine::extend::{Judge, JudgeInput, Step};
use serde::Deserialize;

use crate::answers::declines;

/// A model words its answer anew each time, so this share of the words is enough.
const SHARED: f64 = 1.0 / 3.0;

#[derive(Deserialize)]
pub struct Resembles {
    /// The answer of that run.
    answer: Expression,
    /// The names of the tools that it called.
    calls: Option<Expression>,
}

/// Numbers, and words that are long enough to say something.
fn telling_words(text: &str) -> HashSet<String> {
    let is_telling = |word: &String| word.chars().count() > 3 || word.contains(char::is_numeric);
    words(text).map(String::from).filter(is_telling).collect()
}

impl Judge for Resembles {
    fn judge(&self, input: &mut JudgeInput) -> Step<f64> {
        let vars = input.vars();
        let reference = plain(&self.answer.value(&vars)?);
        let answer = input.answer();
        let mut wanted = telling_words(&reference);
        // An answer can repeat the request and do nothing.
        let own = &wanted - &telling_words(&input.record.task.prompt);
        if !own.is_empty() {
            wanted = own;
        }
        let is_alike = match wanted.intersection(&telling_words(answer)).count() {
            _ if wanted.is_empty() => {
                words(&reference).all(|word| words(answer).any(|own| own == word))
            }
            shared => shared as f64 >= SHARED * wanted.len() as f64,
        };
        let tools =
            self.calls.as_ref().map(|calls| calls.value(&vars)).transpose()?.unwrap_or_default();
        let mut tools = tools.as_array().into_iter().flatten();
        let has_called =
            tools.all(|tool| input.behaviour.calls.iter().any(|call| *tool == *call.tool));
        let gives_up = answer.trim().is_empty() || declines(answer) && !declines(&reference);
        Ok((is_alike && has_called && !gives_up).into())
    }
}
