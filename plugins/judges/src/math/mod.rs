//! Final answers in LaTeX, where every spelling of one value is the same answer.
//!
//! Both sides are tidied, parsed and evaluated at a few points. What cannot be parsed, such as a
//! name, is compared as text.

mod extract;
mod parse;
mod tidy;
mod value;

use inoculate_engine::{
    config::Expression,
    extend::{Judge, JudgeInput, Step},
};
use serde::Deserialize;

use crate::answers::expected;

/// A longer answer is compared only as text.
const MAX_BYTES: usize = 1_000;

#[derive(Deserialize)]
pub struct Math {
    value: Expression,
}

impl Judge for Math {
    fn judge(&self, input: &mut JudgeInput) -> Step<f64> {
        let wanted = expected(&self.value, input)?;
        let wanted = extract::boxed(&wanted).unwrap_or(&wanted);
        Ok(are_equal(extract::answer(input.answer()), wanted).into())
    }

    fn ignores_speaker(&self) -> bool {
        !self.value.uses("agent")
    }
}

fn are_equal(given: &str, wanted: &str) -> bool {
    if given.len().max(wanted.len()) > MAX_BYTES {
        return given.trim() == wanted.trim();
    }
    let (given, wanted) = (tidy::tidy(given), tidy::tidy(wanted));
    if given.text.is_empty() || given.unit.zip(wanted.unit).is_some_and(|(one, other)| one != other)
    {
        return false;
    }
    if tidy::as_words(&wanted.text).is_some() {
        return tidy::as_words(&given.text) == tidy::as_words(&wanted.text);
    }
    let sides = |text: &str| text.split('=').map(str::to_owned).collect::<Vec<_>>();
    match (&sides(&given.text)[..], &sides(&wanted.text)[..]) {
        ([given], [wanted]) => agree(given, wanted),
        ([name, given], [wanted]) | ([given], [name, wanted]) => {
            tidy::is_name(name) && agree(given, wanted)
        }
        ([a, b], [c, d]) => {
            let one = format!("({a})-({b})");
            agree(&one, &format!("({c})-({d})")) || agree(&one, &format!("({d})-({c})"))
        }
        _ => given.text == wanted.text,
    }
}

fn agree(one: &str, other: &str) -> bool {
    let at = |point| parse::evaluate(one, point).zip(parse::evaluate(other, point));
    tidy::bare(one) == tidy::bare(other)
        || (0..3).all(|point| at(point).is_some_and(|(one, other)| one.is(&other)))
}

#[cfg(test)]
mod tests;
