//! Reads the numbers in a text, in digits or in English words.

use std::ops::Range;

use regex::{Captures, regex};

use crate::{
    notation::standard_notation,
    typography::{just_before, without_latex},
};

/// One number in a text.
#[derive(Clone, Debug)]
pub struct Numeral {
    pub span: Range<usize>,
    /// Not a number, if it is only a part of a formula such as `2\sqrt{3}`.
    pub value: f64,
    pub is_percent: bool,
}

impl Numeral {
    /// Whether the two are equal. A percentage also equals its share, so `25%` is 25 or 0.25.
    pub fn is_near(&self, other: &Self, tolerance: f64) -> bool {
        let share = |number: &Self| number.value / if number.is_percent { 100.0 } else { 1.0 };
        [(self.value, other.value), (share(self), share(other))].into_iter().any(|(one, other)| {
            let rounding = 1e-9 * other.abs().min(1.0) + 2.0 * f64::EPSILON * other.abs();
            (one - other).abs() <= tolerance + rounding
        })
    }
}

/// `text` with its fractions as `1/2` and its powers as `10^3`, as [`numerals`] takes it.
pub fn in_plain_notation(text: &str) -> String {
    let fraction = regex!(
        r"(?x) (?:([0-9])\ ?)? \\[dtc]?frac \s*
            (?:\{\s*(-?[0-9][0-9.,]*)\s*\}|([0-9])) \s* (?:\{\s*([0-9][0-9.,]*)\s*\}|([0-9]))"
    );
    let text = standard_notation(text).replace("{,}", ",");
    let text = fraction.replace_all(&text, |found: &Captures| {
        let mut slashed =
            found.get(1).map_or(String::new(), |whole| format!("{} ", whole.as_str()));
        found.expand("$2$3/$4$5", &mut slashed);
        slashed
    });
    let text = regex!(r"\^ ?[{(]([-+]?[0-9]+)[})]").replace_all(&text, "^$1");
    without_latex(&regex!(r"\\times|\\cdot|·").replace_all(&text, "×"))
}

/// The numbers that `text` writes in digits or, if there are none, in words.
pub fn numerals(text: &str) -> Vec<Numeral> {
    let number = regex!(
        r"(?x)
        (?<sign> (?:(?-u:\B)-|(?i:negative|minus)\ ) [€£¥₹]? )?
        (?<digits> [0-9]{1,3}(?:\ [0-9]{3})+(?-u:\b)(?:[.,][0-9]+)?
                 | [0-9]+(?:[.,'][0-9]+|_[0-9]{3})* | (?-u:\B)\.[0-9]+ )
        (?: \ (?<numerator>[0-9]+)/(?<denominator>[0-9]+)
          | \ ?/\ ?(?<divisor>[0-9]+(?:[.,][0-9]+)*)
          | (?:[eE]|\ *[×x*]\ *10\^) (?<exponent>[-+]?[0-9]+)
          | \^(?<power>[-+]?[0-9]+)
          | :(?<minutes>[0-5][0-9])(?-u:\b) )?
        (?: (?<percent>\ *%|\ per\ ?cent)
          | (?<scale>k|\ +(?i:hundred|thousand|[mb]illion|trillion))(?-u:\b) )?"
    );
    let found = Vec::from_iter(number.captures_iter(text).filter_map(|found| read(text, &found)));
    if found.is_empty() { spelt_out(text) } else { found }
}

fn read(text: &str, found: &Captures) -> Option<Numeral> {
    let span = found.get_match().range();
    let digits = found.name("digits")?;
    let before = just_before(text, span.start);
    let after = &text[span.end..];
    // As in `cm^2`, `x_1` and `CO2`.
    let is_index = regex!(r"(?:[a-zA-Z)]\^-?|[a-zA-Z0-9]_\{?)$").is_match(before)
        || (found[0].len() == 1 && regex!(r"(?:^|[^0-9])[a-zA-Z]$").is_match(before));
    if is_index {
        return None;
    }
    let part = |name| found.name(name).and_then(|part| decimal(part.as_str()));
    let mut value = decimal(digits.as_str())?;
    value += part("numerator").unwrap_or(0.0) / part("denominator").unwrap_or(1.0);
    value += part("minutes").unwrap_or(0.0) / 60.0;
    value = value.powf(part("power").unwrap_or(1.0)) / part("divisor").unwrap_or(1.0);
    value *= 10_f64.powf(part("exponent").unwrap_or(0.0));
    value *= found.name("scale").and_then(|word| scale(word.as_str().trim())).unwrap_or(1.0);

    let subtracts = regex!(r"(?:[)}%]|[0-9] )$").is_match(before);
    if found.name("sign").is_some() && !subtracts {
        value = -value;
    }
    let is_in_formula = regex!(r"(?:sqrt[ ({]*|√\(?|(?:frac|\})\{|(?:π|pi) ?/ ?)$")
        .is_match(before)
        || regex!(r"^ ?(?:\\?(?:sqrt|pi)(?-u:\b)|[√π])").is_match(after);
    let value = if is_in_formula { f64::NAN } else { value };
    Some(Numeral { span, value, is_percent: found.name("percent").is_some() })
}

/// Digits with their separators. Of a list such as `1,2,3`, the last item.
fn decimal(digits: &str) -> Option<f64> {
    let point = regex!(r"^[1-9][0-9]{0,2}(?:[, '_][0-9]{2,3})*[, '_][0-9]{3}(?:\.[0-9]+)?$");
    let comma = regex!(
        r"(?x) ^(?: [0-9]+,[0-9]{1,2} | 0,[0-9]+
            | [0-9]{1,3}(?:[.\ ][0-9]{3})+,[0-9]+ | [0-9]{1,3}(?:\.[0-9]{3}){2,} )$"
    );
    if point.is_match(digits) {
        digits.replace([',', ' ', '\'', '_'], "").parse().ok()
    } else if comma.is_match(digits) {
        digits.replace(['.', ' '], "").replace(',', ".").parse().ok()
    } else {
        digits.rsplit([',', '\'']).next()?.parse().ok()
    }
}

fn scale(word: &str) -> Option<f64> {
    match &*word.to_lowercase() {
        "hundred" => Some(1e2),
        "thousand" | "k" => Some(1e3),
        "million" => Some(1e6),
        "billion" => Some(1e9),
        "trillion" => Some(1e12),
        _ => None,
    }
}

/// The value of a word for a number below a hundred.
fn small_number(word: &str) -> Option<f64> {
    const UNITS: &str = "zero one two three four five six seven eight nine ten eleven twelve \
        thirteen fourteen fifteen sixteen seventeen eighteen nineteen";
    const TENS: &str = "twenty thirty forty fifty sixty seventy eighty ninety";
    let position = |words: &str| words.split(' ').position(|own| own.eq_ignore_ascii_case(word));
    position(UNITS).or_else(|| Some(20 + 10 * position(TENS)?)).map(|value| value as f64)
}

/// Whole numbers in words, such as `three hundred and sixty-six`.
fn spelt_out(text: &str) -> Vec<Numeral> {
    let mut found: Vec<Numeral> = Vec::new();
    for word in regex!(r"[A-Za-z]+").find_iter(text) {
        let small = small_number(word.as_str());
        let scale = scale(word.as_str());
        let open = found.last_mut().filter(|last| match &text[last.span.end..word.start()] {
            " and " | ", " => last.value % 100.0 == 0.0,
            gap => matches!(gap, " " | "-"),
        });
        match (open, small, scale) {
            (Some(last), Some(small), _) if last.value % 10.0 == 0.0 && small < last.value => {
                last.value += small;
                last.span.end = word.end();
            }
            (Some(last), _, Some(scale)) => {
                // In `two thousand three hundred`, only the three is multiplied.
                last.value += last.value % scale * (scale - 1.0);
                last.span.end = word.end();
            }
            (_, Some(value), _) => {
                found.push(Numeral { span: word.range(), value, is_percent: false });
            }
            (None, _, Some(value)) if text[..word.start()].ends_with(" a ") => {
                found.push(Numeral { span: word.range(), value, is_percent: false });
            }
            _ => {}
        }
    }
    found.retain_mut(|number| {
        let before = just_before(text, number.span.start);
        let after = &text[number.span.end..];
        if regex!(r"(?i)\b(?:minus|negative) $").is_match(before) {
            number.value = -number.value;
        }
        // `One` is more often a pronoun, so it counts only where it is all that is said.
        let is_pronoun = number.value.abs() == 1.0
            && !(regex!(r"(?:^|\bis |'s )\W*$").is_match(before)
                && regex!(r"^\W*$").is_match(after));
        let goes_on =
            regex!(r"^[ -](?:hal[fv]|third|(?:four|fif|eigh|ten)th|point |dozen|and a half)");
        !is_pronoun && !goes_on.is_match(after)
    });
    found
}
