//! Comparisons in which the text "10" equals the number 10. Every cell of a CSV is a text, and so
//! are many arguments that models write, and MiniJinja would silently call the two different.

use std::{cmp::Ordering, sync::LazyLock};

use minijinja::{
    Environment, Error, ErrorKind, State, Value,
    value::{Rest, ValueKind},
};
use regex::Regex;

use crate::budget::timed;

/// The function that stands in for the operators: `_compare(a, '<', b, '<', c)`.
pub const FUNCTION: &str = "_compare";

/// Each operator, with the tests that mean the same.
const TESTS: [(&str, &[&str]); 7] = [
    ("==", &["eq", "equalto"]),
    ("!=", &["ne"]),
    ("<", &["lt", "lessthan"]),
    ("<=", &["le"]),
    (">", &["gt", "greaterthan"]),
    (">=", &["ge"]),
    ("in", &[]),
];

/// Adds [`FUNCTION`], and replaces the tests that compare.
pub fn install(language: &mut Environment) {
    language.add_function(FUNCTION, chain);
    for (operator, aliases) in TESTS {
        for &name in aliases.iter().chain([&operator]) {
            let test = move |state: &State, left: &Value, right: &Value| {
                holds(state, left, operator, right)
            };
            language.add_test(name, test);
        }
    }
}

fn chain(state: &State, parts: Rest<Value>) -> Result<bool, Error> {
    for [left, operator, right] in parts.array_windows().step_by(2) {
        require_defined(state, left)?;
        require_defined(state, right)?;
        if !holds(state, left, operator.as_str().unwrap_or_default(), right)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Fails as an operator would: for an unknown name, and not for an `if` with no `else`.
fn require_defined(state: &State, value: &Value) -> Result<(), Error> {
    if value.is_undefined() {
        minijinja::tests::is_in(state, &Value::from(0), value).map(drop)
    } else {
        Ok(())
    }
}

fn holds(state: &State, left: &Value, operator: &str, right: &Value) -> Result<bool, Error> {
    let ordering = || match align(left, right)? {
        Some((left, right)) => Ok(left.cmp(&right)),
        None if left.is_number() != right.is_number() && text_of(left, right).is_some() => {
            Err(not_a_number(text_of(left, right).unwrap_or_default()))
        }
        None => Ok(left.cmp(right)),
    };
    let compare = || match operator {
        "==" => are_equal(left, right),
        "!=" => are_equal(left, right).map(|equal| !equal),
        "in" => contains(state, right, left),
        "not in" => contains(state, right, left).map(|found| !found),
        "<" => ordering().map(Ordering::is_lt),
        "<=" => ordering().map(Ordering::is_le),
        ">" => ordering().map(Ordering::is_gt),
        ">=" => ordering().map(Ordering::is_ge),
        other => {
            Err(Error::new(ErrorKind::InvalidOperation, format!("`{other}` is no comparison")))
        }
    };
    if left.as_object().is_some() { timed(state, compare)? } else { compare() }
}

fn are_equal(left: &Value, right: &Value) -> Result<bool, Error> {
    Ok(align(left, right)?.map_or_else(|| left == right, |(left, right)| left == right))
}

fn contains(state: &State, whole: &Value, part: &Value) -> Result<bool, Error> {
    let has_items = matches!(whole.kind(), ValueKind::Seq | ValueKind::Iterable | ValueKind::Map);
    if !has_items && !matches!(whole.kind(), ValueKind::String | ValueKind::Undefined) {
        let message = format!("`in` needs a text, a list or a map, and not {}", whole.kind());
        return Err(Error::new(ErrorKind::InvalidOperation, message));
    }
    let is_there = minijinja::tests::is_in(state, part, whole)?;
    // That test hides running out of fuel.
    state.consume_fuel(0)?;
    if is_there || !has_items {
        return Ok(is_there);
    }
    let mut unlike = whole.try_iter()?.filter(|item| item.kind() != part.kind());
    unlike.try_fold(false, |found, item| Ok(found || are_equal(&item, part)?))
}

fn text_of<'a>(left: &'a Value, right: &'a Value) -> Option<&'a str> {
    left.as_str().or(right.as_str())
}

/// Both values, if one is a text that can be read as the other's kind.
fn align(left: &Value, right: &Value) -> Result<Option<(Value, Value)>, Error> {
    Ok(match (left.as_str(), right.as_str()) {
        (Some(text), None) => read_as(text, right.kind())?.map(|left| (left, right.clone())),
        (None, Some(text)) => read_as(text, left.kind())?.map(|right| (left.clone(), right)),
        _ => None,
    })
}

fn read_as(text: &str, kind: ValueKind) -> Result<Option<Value>, Error> {
    let text = text.trim();
    match kind {
        ValueKind::Bool => Ok(text.to_lowercase().parse::<bool>().ok().map(Value::from)),
        ValueKind::Number => {
            let float = || text.parse().ok().filter(|number: &f64| number.is_finite());
            match text.parse::<i128>().ok().map(Value::from).or_else(|| float().map(Value::from)) {
                None if looks_like_number(text) => Err(not_a_number(text)),
                number => Ok(number),
            }
        }
        _ => Ok(None),
    }
}

/// Such as `1,000`, `$10` and `10 %`, whose value depends on who wrote them.
fn looks_like_number(text: &str) -> bool {
    static NUMBER: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"^[-+−]?\p{Sc}?\s?\d[\d,.'\s]*[%\p{Sc}]?$").ok());
    NUMBER.as_ref().is_some_and(|number| number.is_match(text))
}

/// Whether the way in which `text` is compared can differ from MiniJinja's own.
pub fn may_be_read(text: &str) -> bool {
    [ValueKind::Bool, ValueKind::Number]
        .iter()
        .any(|&kind| !matches!(read_as(text, kind), Ok(None)))
}

fn not_a_number(text: &str) -> Error {
    let shown: String = text.chars().take(40).collect();
    let message = format!("the text {shown:?} is compared with a number, and is not a plain one");
    Error::new(ErrorKind::InvalidOperation, message)
}
