//! Equations and inequalities, which are the same however their sides are arranged.

use num_complex::Complex64 as Complex;
use regex::regex;

use super::{parse, tidy::is_name};

/// Whether two equations differ only in a constant factor, once all is on one side.
pub fn are_same_equation(given: [&str; 2], wanted: [&str; 2]) -> bool {
    factor(given, wanted).is_some()
}

/// The constant that turns the difference of the `wanted` sides into that of the `given` ones.
fn factor(given: [&str; 2], wanted: [&str; 2]) -> Option<Complex> {
    let points = parse::points(&[given, wanted].concat());
    let values = |text: &str| -> Option<Vec<Complex>> {
        points.clone().map(|point| parse::evaluate(text, point)?.as_number()).collect()
    };
    let difference = |[left, right]: [&str; 2]| values(&format!("({left})-({right})"));
    let ones = difference(given)?;
    let others = difference(wanted)?;
    let ratios = Vec::from_iter(ones.iter().zip(&others).map(|(one, other)| one / other));
    // `2x = 10` is not yet the solution `x = 5`.
    let is_solution = |[name, value]: [&str; 2]| {
        is_name(name) && values(value).is_some_and(|values| is_constant(&values))
    };
    let may_scale = !is_solution(wanted) && !is_solution([wanted[1], wanted[0]]);
    let is_allowed = may_scale || is_constant(&[ratios[0].powi(2), Complex::ONE]);
    (is_allowed && is_constant(&ratios) && !is_constant(&others) && !is_constant(&ones))
        .then_some(ratios[0])
}

fn is_constant(values: &[Complex]) -> bool {
    values.iter().all(|value| (value - values[0]).norm() <= 1e-11 * values[0].norm())
}

#[derive(Clone, Copy)]
struct Inequality<'a> {
    /// The smaller side, and then the greater.
    sides: [&'a str; 2],
    is_strict: bool,
}

/// Alternatives, each of inequalities that hold together: `x < 0 or 1 < x < 2`.
pub struct Condition<'a>(Vec<Vec<Inequality<'a>>>);

impl<'a> Condition<'a> {
    /// `None` unless all of `text` is inequalities.
    pub fn read(text: &'a str) -> Option<Self> {
        let mut alternatives = Vec::new();
        for alternative in text.split(['∨', ',']) {
            if let Some((left, right)) = alternative.split_once('≠') {
                let either = [[left.trim(), right.trim()], [right.trim(), left.trim()]];
                alternatives
                    .extend(either.map(|sides| vec![Inequality { sides, is_strict: true }]));
            } else {
                let chains = alternative.split('∧').map(chain).collect::<Option<Vec<_>>>()?;
                alternatives.push(chains.concat());
            }
        }
        // `x ≠ 1, x ≠ 2` excludes both, which alternatives cannot say.
        (!text.contains('≠') || !text.contains([',', '∨', '∧'])).then_some(Self(alternatives))
    }

    pub fn is(&self, wanted: &Self) -> bool {
        let is_same = |given: &Inequality, wanted: &Inequality| {
            given.is_strict == wanted.is_strict
                && factor(given.sides, wanted.sides).is_some_and(|factor| factor.re > 0.0)
        };
        pair_up(&self.0, &wanted.0, |given, wanted| pair_up(given, wanted, is_same))
    }

    /// The same as a union of intervals, once for each variable that it is solved for.
    pub fn as_intervals(&self) -> impl Iterator<Item = String> {
        let variables = self.0[0][0].sides.into_iter().filter(|side| is_name(side));
        variables.filter_map(|variable| {
            let intervals = self.0.iter().map(|bounds| interval(bounds, variable));
            Some(intervals.collect::<Option<Vec<_>>>()?.join(r"\cup"))
        })
    }
}

/// The inequalities of a chain such as `0 < x ≤ 1`.
fn chain(text: &str) -> Option<Vec<Inequality<'_>>> {
    let sign = regex!("[<>≤≥]");
    let sides = Vec::from_iter(sign.split(text).map(str::trim));
    let links = sign.find_iter(text).zip(sides.windows(2)).map(|(sign, pair)| Inequality {
        sides: if matches!(sign.as_str(), "<" | "≤") {
            [pair[0], pair[1]]
        } else {
            [pair[1], pair[0]]
        },
        is_strict: matches!(sign.as_str(), "<" | ">"),
    });
    (sides.len() > 1).then(|| links.collect())
}

fn interval(bounds: &[Inequality], variable: &str) -> Option<String> {
    let mut from = None;
    let mut to = None;
    for &Inequality { sides: [less, more], is_strict } in bounds {
        let [open, close] = if is_strict { ['(', ')'] } else { ['[', ']'] };
        match (less == variable, more == variable) {
            (false, true) if from.is_none() => from = Some(format!("{open}{less}")),
            (true, false) if to.is_none() => to = Some(format!("{more}{close}")),
            _ => return None,
        }
    }
    Some(format!(
        "{},{}",
        from.as_deref().unwrap_or(r"(-\infty"),
        to.as_deref().unwrap_or(r"\infty)")
    ))
}

/// Whether each item has its like on the other side, in any order.
fn pair_up<T>(given: &[T], wanted: &[T], is_same: impl Fn(&T, &T) -> bool) -> bool {
    wanted.iter().all(|wanted| given.iter().any(|given| is_same(given, wanted)))
        && given.iter().all(|given| wanted.iter().any(|wanted| is_same(given, wanted)))
}
