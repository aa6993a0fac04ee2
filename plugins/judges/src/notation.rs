//! Rewrites the rarer ways of writing a number as LaTeX fractions and powers.

use regex::{Captures, regex};
use unicode_normalization::UnicodeNormalization;

/// `text` with `½`, `10⁻³` and repeating decimals as `\frac{1}{2}`, `10^{-3}` and fractions.
pub fn standard_notation(text: &str) -> String {
    let decomposed = |found: &Captures| found[0].nfkc().collect::<String>();
    let text = regex!("[¼-¾⅐-⅞]").replace_all(text, |found: &Captures| {
        format!(r"\frac{{{}}}", decomposed(found).replace('⁄', "}{"))
    });
    let text = regex!("[⁺⁻]?[⁰¹²³⁴-⁹ⁿ]+").replace_all(&text, |found: &Captures| {
        format!("^{{{}}}", decomposed(found).replace('−', "-"))
    });
    let repeating = regex!(
        r"(?x) ([0-9]*) \. ([0-9]*?) (
            \\(?:overline|bar) \s* (?:\{[0-9]+\}|[0-9])
          | \\dot \s* \{?[0-9]\}? (?:[0-9]* \\dot \s* \{?[0-9]\}?)?
          | (?:[0-9][\u{304}\u{305}])+
          | \([0-9]+\)
          | [0-9]+ \s* (?:\.\.\.|\\[lc]?dots)
        )"
    );
    let rewrite = |found: &Captures| as_fraction(found).unwrap_or_else(|| found[0].to_owned());
    repeating.replace_all(&text, rewrite).into_owned()
}

fn as_fraction(found: &Captures) -> Option<String> {
    let marked: String = found[3].chars().filter(char::is_ascii_digit).collect();
    if found[1].len() + found[2].len() + marked.len() > 30 {
        return None;
    }
    let trails_off = found[3].ends_with(['.', 's']);
    let (fixed, period) = if trails_off { period_of(&marked)? } else { (&found[2], &*marked) };
    let before: u128 = format!("0{}{fixed}", &found[1]).parse().ok()?;
    let through: u128 = format!("{before}{period}").parse().ok()?;
    let denominator = format!("{}{}", "9".repeat(period.len()), "0".repeat(fixed.len()));
    Some(format!(r"\frac{{{}}}{{{denominator}}}", through - before))
}

/// The digits before the repeating part of `1666`, and that part. It must be written twice.
fn period_of(digits: &str) -> Option<(&str, &str)> {
    (0..digits.len()).find_map(|start| {
        let (fixed, rest) = digits.split_at(start);
        let length = (1..=rest.len() / 2).find(|&length| rest.starts_with(&rest[length..]))?;
        (rest.len() > fixed.len()).then(|| (fixed, &rest[..length]))
    })
}
