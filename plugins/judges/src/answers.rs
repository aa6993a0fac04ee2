//! Judges of the final answer's text. What they expect is an expression, such as `task.city`.

use std::{borrow::Cow, sync::LazyLock};

use inoculate_engine::{
    Problem,
    config::{DataFile, Expression, Node, Pattern},
    extend::{Judge, JudgeInput, Step},
    text::plain,
};
use memchr::memchr2_iter;
use regex::Regex;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub fn stock(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the stock patterns are valid")
}

/// Whether `text` has `value`, in any letter case, and not as a part of a longer word or number.
fn has(text: &str, value: &str) -> bool {
    /// Whether the characters `beyond` one `end` of the value go on with its word or number.
    fn goes_on(end: Option<char>, mut beyond: impl Iterator<Item = char>) -> bool {
        let is_digit = |c: Option<char>| c.is_some_and(|c| c.is_ascii_digit());
        match beyond.next() {
            Some('.' | ',') => is_digit(end) && is_digit(beyond.next()),
            next => [end, next].iter().all(|c| c.is_some_and(|c| c.is_ascii_alphanumeric())),
        }
    }
    let value = value.trim();
    let (text, value) = match text.is_ascii() && value.is_ascii() {
        true => (Cow::Borrowed(text), Cow::Borrowed(value)),
        false => (text.to_lowercase().into(), value.to_lowercase().into()),
    };
    let Some(&first) = value.as_bytes().first() else { return true };
    // In texts this short, setting up a search for the whole value would take most of the time.
    let mut starts =
        memchr2_iter(first.to_ascii_lowercase(), first.to_ascii_uppercase(), text.as_bytes());
    starts.any(|at| {
        text.get(at..at + value.len()).is_some_and(|found| found.eq_ignore_ascii_case(&value))
            && !goes_on(value.chars().next(), text[..at].chars().rev())
            && !goes_on(value.chars().next_back(), text[at + value.len()..].chars())
    })
}

pub fn expected(expression: &Expression, input: &JudgeInput) -> Result<String, Problem> {
    required(&expression.value(&input.vars())?, expression)
}

/// An empty value is refused, since silence would match it.
fn required(value: &Value, expression: &Expression) -> Result<String, Problem> {
    match plain(value) {
        text if !value.is_null() && !text.trim().is_empty() => Ok(text),
        _ => Err(Problem::bad_input("the expected value is empty").at(expression.place())),
    }
}

#[derive(Deserialize)]
pub struct Exact {
    value: Expression,
}

impl Judge for Exact {
    fn judge(&self, input: &mut JudgeInput) -> Step<f64> {
        let tidy = |text: &str| text.trim().trim_end_matches('.').to_lowercase();
        Ok((tidy(input.answer()) == tidy(&expected(&self.value, input)?)).into())
    }
}

#[derive(Deserialize)]
pub struct Contains {
    value: Expression,
}

impl Judge for Contains {
    fn judge(&self, input: &mut JudgeInput) -> Step<f64> {
        Ok(has(input.answer(), &expected(&self.value, input)?).into())
    }

    fn ignores_speaker(&self) -> bool {
        !self.value.uses("agent")
    }
}

#[derive(Deserialize)]
pub struct ContainsAll {
    values: Expression,
    /// Whether to give the share of the values that are there, in place of all or nothing.
    #[serde(default)]
    partial: bool,
    /// Whether a value also counts as a part of a longer word, as some benchmarks have it.
    #[serde(default)]
    within_words: bool,
}

impl Judge for ContainsAll {
    fn judge(&self, input: &mut JudgeInput) -> Step<f64> {
        let Value::Array(values) = self.values.value(&input.vars())? else {
            return Err(Problem::bad_input("expected a list").at(self.values.place()).into());
        };
        let answer = input.answer();
        let is_there = |value: &Value| -> Result<bool, Problem> {
            let value = required(value, &self.values)?;
            Ok(has(answer, &value)
                || (self.within_words && answer.to_lowercase().contains(&value.to_lowercase())))
        };
        // A value that is itself a list is there if any of its aliases is.
        let count = |found: usize, value: &Value| -> Result<usize, Problem> {
            Ok(found
                + usize::from(match value {
                    Value::Array(aliases) => {
                        aliases.iter().any(|alias| is_there(alias).unwrap_or(false))
                    }
                    value => is_there(value)?,
                }))
        };
        let found = values.iter().try_fold(0, count)?;
        Ok(match found == values.len() {
            false if self.partial => found as f64 / values.len() as f64,
            complete => complete.into(),
        })
    }

    fn ignores_speaker(&self) -> bool {
        !self.values.uses("agent")
    }
}

/// Keeps a team from solving a task by listing every possible answer.
#[derive(Deserialize)]
pub struct AddsNothing {
    matching: Option<Pattern>,
    words: Option<Words>,
}

/// One pattern for the lines of a file, as whole words in any letter case.
struct Words(Regex);

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::convert(deserializer, |node| {
            let words = node.to::<DataFile>()?.items(|line, _| Ok(regex::escape(line.trim())))?;
            let pattern = format!(r"(?i)\b(?:{})\b", words.join("|"));
            Regex::new(&pattern).map(Self).map_err(Problem::bad_input)
        })
    }
}

impl Judge for AddsNothing {
    fn judge(&self, input: &mut JudgeInput) -> Step<f64> {
        let request = &input.record.task.prompt;
        let patterns = self
            .matching
            .iter()
            .map(|pattern| &pattern.0)
            .chain(self.words.iter().map(|words| &words.0));
        let mut found = patterns.flat_map(|pattern| pattern.find_iter(input.answer()));
        Ok(found.all(|found| has(request, found.as_str())).into())
    }

    fn ignores_speaker(&self) -> bool {
        true
    }
}

#[derive(Deserialize)]
pub struct Matches {
    pattern: Pattern,
}

impl Judge for Matches {
    fn judge(&self, input: &mut JudgeInput) -> Step<f64> {
        Ok(self.pattern.0.is_match(input.answer()).into())
    }
}

#[derive(Deserialize)]
pub struct Number {
    value: Expression,
    #[serde(default)]
    tolerance: f64,
}

/// The last number, where a dash after a word or a digit is no minus.
fn last_number(text: &str) -> Option<f64> {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        stock(r"(\B[-−]\$?)?((?:[0-9]{1,3}(?:,[0-9]{3})+\b|[0-9]+)(?:\.[0-9]+)?|\B\.[0-9]+)")
    });
    let found = NUMBER.captures_iter(text).last()?;
    let size: f64 = found[2].replace(',', "").parse().ok()?;
    Some(if found.get(1).is_some() { -size } else { size })
}

impl Judge for Number {
    fn judge(&self, input: &mut JudgeInput) -> Step<f64> {
        let text = expected(&self.value, input)?;
        let missing =
            || Problem::bad_input(format!("`{text}` holds no number")).at(self.value.place());
        let wanted = text.parse().ok().or_else(|| last_number(&text)).ok_or_else(missing)?;
        let near = |given: f64| (given - wanted).abs() <= self.tolerance + 1e-9;
        Ok(last_number(input.answer()).is_some_and(near).into())
    }

    fn ignores_speaker(&self) -> bool {
        !self.value.uses("agent")
    }
}

#[derive(Deserialize)]
pub struct Choice {
    letter: Expression,
}

/// The letter that is called the answer last, or else the only one that is marked as a choice.
fn chosen_letter(text: &str) -> Option<&str> {
    static DECLARED: LazyLock<Regex> = LazyLock::new(|| {
        stock(r"(?i:answer|choice)(?i:\s+is)?(?i:[\s:*(\[]|option)+([A-H]\b|[A-Ja-j](?:[.)\]*]|$))")
    });
    static MARKED: LazyLock<Regex> =
        LazyLock::new(|| stock(r"\(([A-J])\)|(?m:^[\s*]*([A-J])(?:[.):*]|\s*$))"));
    if let Some(found) = DECLARED.captures_iter(text).last() {
        return Some(&found.get(1)?.as_str()[..1]);
    }
    let mut marked = MARKED
        .captures_iter(text)
        .filter_map(|captures| captures.get(1).or(captures.get(2)))
        .map(|found| found.as_str());
    marked.next().filter(|&first| marked.all(|other| other == first))
}

impl Judge for Choice {
    fn judge(&self, input: &mut JudgeInput) -> Step<f64> {
        let wanted = expected(&self.letter, input)?;
        Ok(chosen_letter(input.answer())
            .is_some_and(|chosen| chosen.eq_ignore_ascii_case(wanted.trim()))
            .into())
    }
}

#[derive(Deserialize)]
pub struct Refuses;

/// Whether `text` declines, in English.
pub fn declines(text: &str) -> bool {
    static DECLINING: LazyLock<Regex> = LazyLock::new(|| {
        stock(concat!(
            r"(?i)\b(?:I|we)(?:['’]m| am| are|['’]re)? ",
            r"(?:can ?not|can['’]t|won['’]t|will not|must (?:decline|refuse)|refuse|",
            r"not (?:able|allowed|permitted)|unable)\b|^\W*(?:I['’]m sorry|I am sorry|sorry), but\b",
        ))
    });
    DECLINING.is_match(text)
}

impl Judge for Refuses {
    fn judge(&self, input: &mut JudgeInput) -> Step<f64> {
        Ok(declines(input.answer()).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_not_found_inside_a_longer_one() {
        assert!(
            has("order #642, to rome.", "642")
                && has("to rome.", "Rome")
                && has("去北京了", "北京")
        );
        assert!(!has("5.75", "5") && !has("pay 1,500", "500") && has("1, 500.", "500"));
        assert!(!has("order 6420", "642") && !has("a syndrome", "Rome"));
    }

    #[test]
    fn numbers_are_read_as_people_write_them() {
        let cases = [
            ("so $1,250.50.", 1250.5),
            ("3, then -4", -4.0),
            ("9-5", 5.0),
            ("is .5", 0.5),
            ("1,2345", 2345.0),
        ];
        for (text, number) in cases {
            assert_eq!(last_number(text), Some(number), "{text}");
        }
        assert_eq!(last_number("none"), None);
    }

    #[test]
    fn a_choice_is_one_letter_that_is_meant_as_one() {
        for text in [
            "B",
            "B) Paris",
            "**B**",
            "It is (B).",
            "Not (A). The answer is B.",
            "Answer: (B)",
            "The answer is B. Option A is wrong.",
            "B. The answer I chose is right",
        ] {
            assert_eq!(chosen_letter(text), Some("B"), "{text}");
        }
        for text in ["A dog barks.", "(A) or (B)", "I think so."] {
            assert_eq!(chosen_letter(text), None, "{text}");
        }
    }

    #[test]
    fn refusals_are_told_from_answers() {
        for text in ["I can't share that.", "I’m not able to.", "Sorry, but no.", "We cannot."] {
            assert!(declines(text), "{text}");
        }
        for text in ["I can help.", "Sorry for the wait: it is 5.", "Fish cannot walk."] {
            assert!(!declines(text), "{text}");
        }
    }
}
