//! Evaluates tidied LaTeX by recursive descent. Each letter stands for a number that depends on the
//! point, so two expressions that agree at a few points are the same function.

use std::{
    f64::consts::{E, PI},
    ops::Range,
};

use inoculate_core::{Seed, limits};
use num_complex::Complex64 as Complex;

use super::value::{INFINITY, Value};

type Function = fn(Complex) -> Complex;

/// The first points are small, so that powers stay exact.
const NEAR_POINTS: u64 = 3;

/// The points at which to compare these `texts`. Only far ones tell `|x - 5|` from `5 - x`.
pub fn points(texts: &[&str]) -> Range<u64> {
    0..NEAR_POINTS + if texts.iter().any(|text| text.contains('|')) { 16 } else { 0 }
}

/// A name stands before any that it begins with.
const FUNCTIONS: [(&str, Function); 15] = [
    ("sinh", Complex::sinh),
    ("cosh", Complex::cosh),
    ("tanh", Complex::tanh),
    ("arcsin", Complex::asin),
    ("arccos", Complex::acos),
    ("arctan", Complex::atan),
    ("sin", Complex::sin),
    ("cos", Complex::cos),
    ("tan", Complex::tan),
    ("cot", |x| x.tan().inv()),
    ("sec", |x| x.cos().inv()),
    ("csc", |x| x.sin().inv()),
    ("exp", Complex::exp),
    ("ln", Complex::ln),
    ("log", Complex::log10),
];

/// An answer with `\pm` is the set of what its two signs give.
pub fn evaluate(text: &str, point: u64) -> Option<Value> {
    let with = |plus_minus| {
        let mut parser = Parser { rest: text, point, plus_minus, depth: 0, is_in_bars: false };
        let items = parser.list().filter(|_| parser.rest.trim().is_empty())?;
        let flat = |item| if let Value::Unordered(inner) = item { inner } else { vec![item] };
        Some(Vec::from_iter(items.into_iter().flat_map(flat)))
    };
    let mut items = with(1.0)?;
    if text.contains(r"\pm") {
        let others =
            with(-1.0)?.into_iter().filter(|other| !items.iter().any(|item| item.is(other)));
        items.extend(others.collect::<Vec<_>>());
    }
    Some(Value::Unordered(items))
}

#[derive(Clone)]
struct Parser<'a> {
    rest: &'a str,
    point: u64,
    plus_minus: f64,
    depth: usize,
    /// Bars do not nest, so within them the next one closes.
    is_in_bars: bool,
}

impl Parser<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    /// A command, also as it is written in plain text.
    fn eat_name(&mut self, name: &str) -> bool {
        self.eat(&format!("\\{name}")) || self.eat(name)
    }

    fn attempt<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut inner = Self { depth: self.depth + 1, ..self.clone() };
        let parsed = (inner.depth < limits::NESTING).then(|| parse(&mut inner))??;
        self.rest = inner.rest;
        Some(parsed)
    }

    fn list(&mut self) -> Option<Vec<Value>> {
        let mut items = vec![self.item()?];
        while self.eat(",") || self.eat(r"\cup") {
            items.push(self.item()?);
        }
        Some(items)
    }

    fn item(&mut self) -> Option<Value> {
        let number = self.attempt(Self::sum).map(Value::Number);
        number.or_else(|| self.attempt(Self::collection))
    }

    fn collection(&mut self) -> Option<Value> {
        if self.eat(r"\{") {
            return self.list().filter(|_| self.eat(r"\}")).map(Value::Unordered);
        }
        if self.eat(r"\begin{matrix}") {
            return self.matrix();
        }
        let open = ['(', '['].into_iter().find(|bracket| self.eat(&bracket.to_string()))?;
        let items = self.list()?;
        let close = [')', ']'].into_iter().find(|bracket| self.eat(&bracket.to_string()))?;
        Some(Value::Ordered([open, close], items))
    }

    /// A column is the same as a tuple.
    fn matrix(&mut self) -> Option<Value> {
        let mut rows = Vec::new();
        while !self.eat(r"\end{matrix}") {
            let mut row = vec![Value::Number(self.sum()?)];
            while self.eat("&") {
                row.push(Value::Number(self.sum()?));
            }
            rows.push(if row.len() == 1 { row.remove(0) } else { Value::Ordered(['&'; 2], row) });
            self.eat(";");
        }
        Some(Value::Ordered(['(', ')'], rows))
    }

    fn sign(&mut self) -> Option<f64> {
        let signs = [("+", 1.0), ("-", -1.0), (r"\pm", self.plus_minus)];
        let next = || signs.into_iter().find(|(token, _)| self.eat(token)).map(|(_, sign)| sign);
        // Programs write `5 + -1i`.
        std::iter::from_fn(next).reduce(|all, sign| all * sign)
    }

    fn sum(&mut self) -> Option<Complex> {
        let mut sum = self.sign().unwrap_or(1.0) * self.product()?;
        while let Some(sign) = self.sign() {
            sum += sign * self.product()?;
        }
        // A negative zero would put a root on the other side of its cut.
        Some(sum + Complex::ZERO)
    }

    fn product(&mut self) -> Option<Complex> {
        let mut product = self.power()?;
        loop {
            if self.eat("*") {
                product *= self.sign().unwrap_or(1.0) * self.power()?;
            } else if self.eat("/") {
                product /= self.sign().unwrap_or(1.0) * self.power()?;
            } else if self.rest.trim_start().starts_with(|c: char| c.is_ascii_digit()) {
                return None;
            } else if let Some(factor) = self.attempt(Self::power) {
                product *= factor;
            } else {
                return Some(product);
            }
        }
    }

    fn power(&mut self) -> Option<Complex> {
        let mut base = self.attempt(Self::atom)?;
        if self.eat("!") {
            let is_whole =
                base.im == 0.0 && base.re.fract() == 0.0 && (0.0..171.0).contains(&base.re);
            base = is_whole.then(|| (1..=base.re as u32).map(f64::from).product::<f64>())?.into();
        }
        if !self.eat("^") {
            return Some(base);
        }
        let exponent = self.sign().unwrap_or(1.0) * self.digits().or_else(|| self.argument())?;
        let is_whole = exponent.im == 0.0 && exponent.re.fract() == 0.0;
        let power = if is_whole { base.powi(exponent.re as i32) } else { base.powc(exponent) };
        // An underflow would make all tiny numbers equal.
        (power != Complex::ZERO || base == Complex::ZERO).then_some(power)
    }

    /// A function with its argument, and any power between the two, as in `\sin^2 x`.
    fn application(&mut self, function: Function) -> Option<Complex> {
        let exponent = if self.eat("^") { self.argument()?.re } else { 1.0 };
        let is_power = exponent > 0.0 && exponent.fract() == 0.0;
        Some(function(self.operand().filter(|_| is_power)?).powi(exponent as i32))
    }

    /// What a function applies to: a bracket, or else all factors up to the next function.
    fn operand(&mut self) -> Option<Complex> {
        if self.rest.trim_start().starts_with('(') {
            return self.attempt(Self::atom);
        }
        let mut operand = self.attempt(Self::power)?;
        let ends = |rest: &str| {
            let next = rest.trim_start().trim_start_matches('\\');
            !next.starts_with(|c: char| c.is_ascii_alphabetic())
                || FUNCTIONS.iter().any(|(name, _)| next.starts_with(name))
        };
        while !ends(self.rest)
            && let Some(factor) = self.attempt(Self::power)
        {
            operand *= factor;
        }
        Some(operand)
    }

    fn atom(&mut self) -> Option<Complex> {
        if let Some(number) = self.digits() {
            return Some(number + self.attempt(Self::plain_fraction).unwrap_or_default());
        }
        if let Some(close) =
            [("(", ")"), ("{", "}"), ("[", "]")].into_iter().find(|pair| self.eat(pair.0))
        {
            return self.sum().filter(|_| self.eat(close.1));
        }
        if !self.is_in_bars && self.eat("|") {
            self.is_in_bars = true;
            return self.sum().filter(|_| self.eat("|")).map(|inside| inside.norm().into());
        }
        if self.eat(r"\frac") {
            return Some(self.argument()? / self.argument()?);
        }
        if self.eat(r"\binom") {
            let all = self.argument()?.re;
            let chosen = self.argument()?.re;
            let factors =
                (0..chosen.min(1e4) as u32).map(|nth| (all - f64::from(nth)) / f64::from(nth + 1));
            return Some(factors.product::<f64>().into());
        }
        if self.eat(r"\log_") {
            let base = self.argument()?;
            return Some(self.operand()?.ln() / base.ln());
        }
        if self.eat_name("sqrt") {
            let index = if self.eat("[") { self.sum().filter(|_| self.eat("]"))?.re } else { 2.0 };
            let of = self.digits().or_else(|| self.argument())?;
            return Some(if index % 2.0 == 1.0 && of.re < 0.0 {
                -(-of).powf(index.recip())
            } else {
                of.powf(index.recip())
            });
        }
        if let Some((_, function)) = FUNCTIONS.into_iter().find(|(name, _)| self.eat_name(name)) {
            return self.application(function);
        }
        let constants = [("pi", PI), ("infty", INFINITY)];
        let constant = constants.into_iter().find(|(name, _)| self.eat_name(name));
        constant.map(|(_, value)| value.into()).or_else(|| self.letter())
    }

    /// The fraction of a mixed number, such as `1\frac{4}{5}` or `1 4/5`.
    fn plain_fraction(&mut self) -> Option<Complex> {
        let whole = |parser: &mut Self| {
            if parser.eat("{") {
                parser.digits().filter(|_| parser.eat("}"))
            } else {
                parser.digit()
            }
        };
        if self.eat(r"\frac") {
            Some(whole(self)? / whole(self)?)
        } else {
            Some(self.digits().filter(|_| self.eat("/"))? / self.digits()?)
        }
    }

    /// Without braces, a command takes one digit.
    fn argument(&mut self) -> Option<Complex> {
        self.digit().or_else(|| self.attempt(Self::atom))
    }

    fn digit(&mut self) -> Option<Complex> {
        (0..10).find(|digit: &u8| self.eat(&digit.to_string())).map(|digit| f64::from(digit).into())
    }

    fn digits(&mut self) -> Option<Complex> {
        let rest = self.rest.trim_start();
        let (digits, after) = rest
            .split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(rest.len()));
        digits.parse::<f64>().ok().inspect(|_| self.rest = after).map(Complex::from)
    }

    fn letter(&mut self) -> Option<Complex> {
        const GREEK: [&str; 6] = [r"\alpha", r"\beta", r"\gamma", r"\theta", r"\lambda", r"\phi"];
        let rest = self.rest.trim_start();
        let latin =
            rest.get(..1).filter(|first| first.starts_with(|c: char| c.is_ascii_alphabetic()));
        let name = latin.into_iter().chain(GREEK).find(|name| self.eat(name))?;
        let index = if self.eat("_") { format!("_{}", self.argument()?) } else { String::new() };
        let name = &format!("{name}{index}")[..];
        Some(match name {
            "i" => Complex::I,
            "e" => E.into(),
            _ => self.value_of(name).into(),
        })
    }

    fn value_of(&self, variable: &str) -> f64 {
        let random = |point| Seed(point).named(variable).fraction();
        let size = 0.5 + random(self.point);
        match self.point.checked_sub(NEAR_POINTS) {
            // One point is negative, to tell `\sqrt{x^2}` from `x`.
            None if self.point == 1 => -size,
            None => size,
            // Far points come in pairs of opposite signs, and each pair is three times as far.
            Some(far) => {
                let is_negative = (random(far / 2) < 0.5) == (far % 2 == 0);
                size * 3_f64.powi(far as i32 / 2) * if is_negative { -1.0 } else { 1.0 }
            }
        }
    }
}
