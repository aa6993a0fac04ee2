//! Final answers in LaTeX, where every spelling of one value is the same answer.
//!
//! Both sides are tidied, parsed and evaluated at a few points. What cannot be parsed, such as a
//! name, is compared as text.

mod extract;
mod parse;
mod relations;
mod tidy;
mod value;

use inoculate_config::Expression;
use inoculate_engine::extend::{Judge, JudgeInput, Step};
use regex::regex;
use serde::Deserialize;

use self::{
    relations::{Condition, are_same_equation},
    tidy::Tidied,
};
use crate::{expected::expected, solution::last_boxes};

/// A longer answer is compared only as text.
const MAX_BYTES: usize = 1_000;

#[derive(Deserialize)]
pub struct Math {
    value: Expression,
}

impl Judge for Math {
    fn judge(&self, input: &mut JudgeInput) -> Step<f64> {
        Ok(is_right(input.answer(), &expected(&self.value, input)?).into())
    }

    fn ignores_speaker(&self) -> bool {
        !self.value.uses("agent")
    }
}

fn is_right(reply: &str, solution: &str) -> bool {
    let boxed = last_boxes(solution).join(", ");
    let wanted = if boxed.is_empty() { solution } else { &boxed };
    let given = extract::answers(reply);
    // Several boxes are a list of solutions, or spellings of one.
    are_equal(&given.join(", "), wanted)
        || ((2..=4).contains(&given.len()) && given.iter().all(|one| are_equal(one, wanted)))
}

fn are_equal(given: &str, wanted: &str) -> bool {
    if given.len().max(wanted.len()) > MAX_BYTES {
        return given.trim() == wanted.trim();
    }
    // `2e-1` is a fifth, or else twice Euler's number less one.
    let exponent = regex!(r"([0-9.]*[0-9])[eE]([-+][0-9]+)");
    let scientific = |text| tidy::tidy(&exponent.replace_all(text, "($1*10^{$2})"));
    are_same_quantity(&tidy::tidy(given), &tidy::tidy(wanted))
        || ([given, wanted].iter().any(|text| exponent.is_match(text))
            && are_same_quantity(&scientific(given), &scientific(wanted)))
}

fn are_same_quantity(given: &Tidied, wanted: &Tidied) -> bool {
    let is_share = |percent: &str, share| agree(&format!("({percent})/100"), share);
    match (given.unit.as_deref(), wanted.unit.as_deref()) {
        _ if given.text.is_empty() => false,
        (Some(one), Some(other)) if one != other => false,
        (Some("percent"), None) if is_share(&given.text, &wanted.text) => true,
        (None, Some("percent")) if is_share(&wanted.text, &given.text) => true,
        _ => are_same_statement(&given.text, &wanted.text),
    }
}

fn are_same_statement(given: &str, wanted: &str) -> bool {
    if tidy::bare(given) == tidy::bare(wanted) {
        return true;
    } else if tidy::as_words(wanted).is_some() {
        return tidy::as_words(given) == tidy::as_words(wanted);
    }
    match (Condition::read(given), Condition::read(wanted)) {
        (Some(given), Some(wanted)) => return given.is(&wanted),
        (Some(given), None) => return given.as_intervals().any(|given| agree(&given, wanted)),
        (None, Some(wanted)) => return wanted.as_intervals().any(|wanted| agree(given, &wanted)),
        (None, None) => {}
    }
    let given = Vec::from_iter(given.split('='));
    let wanted = Vec::from_iter(wanted.split('='));
    // A chain such as `x = 1/2 = 0.5` gives its value more than once.
    let comes_to = |sides: &[&str], value| {
        let named = usize::from(sides.len() > 1 && tidy::is_name(sides[0]));
        sides[named..].iter().all(|side| agree(side, value))
    };
    let is_graph = |function: &str, name| name == "y" && function == "f(x)";
    let are_one_name = |one, other| one == other || is_graph(one, other) || is_graph(other, one);
    match (&given[..], &wanted[..]) {
        (_, [value]) => comes_to(&given, value),
        ([value], _) => comes_to(&wanted, value),
        (&[own, ..], &[name, value]) if are_one_name(own, name) && comes_to(&given[1..], value) => {
            true
        }
        (&[a, b], &[c, d]) => are_same_equation([a, b], [c, d]),
        _ => false,
    }
}

fn agree(one: &str, other: &str) -> bool {
    let at = |point| parse::evaluate(one, point).zip(parse::evaluate(other, point));
    tidy::bare(one) == tidy::bare(other)
        || parse::points(&[one, other])
            .all(|point| at(point).is_some_and(|(one, other)| one.is(&other)))
        || are_same_product(one, other)
}

/// A product of powers, such as `6.02*10^{23}`, has no small term for rounding to hide.
fn are_same_product(one: &str, other: &str) -> bool {
    let value = |text: &str| {
        let is_product = regex!(r"^-?(?:[(){}*^ ]*[0-9.]{1,10}\b)+[(){} ]*$").is_match(text);
        parse::evaluate(text, 0).filter(|_| is_product)?.as_number()
    };
    value(one).zip(value(other)).is_some_and(|(one, other)| (one.re / other.re - 1.0).abs() < 1e-14)
}

#[cfg(test)]
mod tests;
