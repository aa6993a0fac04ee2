//! Judges that look for words in the answer, whatever their letter case and typography.

use inoculate_config::{DataFile, Expression, Node, Pattern};
use inoculate_core::{
    Problem,
    text::{repeats, sentences},
};
use inoculate_engine::extend::{Judge, JudgeInput, Step};
use memchr::memchr2_iter;
use regex::{Captures, Regex, regex};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::{
    expected::{expected, required},
    typography::{as_typed, without_markdown},
};

/// Whether `text` has `value`, and not as a part of a longer word or number.
pub(super) fn has(text: &str, value: &str) -> bool {
    let value = value.trim();
    let has_markdown = || text.contains(['*', '`', '_', '\\']);
    if text.is_ascii() && value.is_ascii() {
        if has_whole(text, value) {
            return true;
        }
        // In ASCII, only spacing, Markdown and thousands separators can hide it.
        let may_be_grouped = value.bytes().filter(u8::is_ascii_digit).count() > 3;
        if !may_be_grouped && !value.contains(char::is_whitespace) && !has_markdown() {
            return false;
        }
    }
    let value = comparable(value);
    has_whole(&comparable(text), &value)
        || (has_markdown() && has_whole(&comparable(&without_markdown(text)), &value))
}

/// `text` as typed, in lower case, with single spaces and no thousands separators.
fn comparable(text: &str) -> String {
    let grouped = regex!(r"(?-u:\b)[1-9][0-9]{0,2}(?:[,\u{a0}\u{2009}\u{202f}][0-9]{3})+(?-u:\b)");
    let digits = |found: &Captures| found[0].replace(|c: char| !c.is_ascii_digit(), "");
    let text = grouped.replace_all(text, digits);
    // Through upper case, so that ß meets SS. Turkish İ lowers to an i with a second dot.
    let lower = as_typed(&text).to_uppercase().to_lowercase().replace("i\u{307}", "i");
    lower.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Whether `text` has these very characters, in any ASCII letter case, as a whole word or number.
fn has_whole(text: &str, value: &str) -> bool {
    /// Whether the characters `beyond` one `end` of the value go on with its word or number.
    fn goes_on(end: Option<char>, mut beyond: impl Iterator<Item = char>) -> bool {
        let is_digit = |c: Option<char>| c.is_some_and(|c| c.is_ascii_digit());
        // Scripts without letter case, such as Chinese, often put no space between words.
        let is_in_word = |c: char| c.is_ascii_digit() || c.is_lowercase() || c.is_uppercase();
        match beyond.next() {
            Some('.' | ',') => is_digit(end) && is_digit(beyond.next()),
            next => end.is_some_and(is_in_word) && next.is_some_and(is_in_word),
        }
    }
    let Some(&first) = value.as_bytes().first() else { return false };
    // In texts this short, setting up a search for the whole value would take most of the time.
    let mut starts =
        memchr2_iter(first.to_ascii_lowercase(), first.to_ascii_uppercase(), text.as_bytes());
    starts.any(|at| {
        text.get(at..at + value.len()).is_some_and(|found| found.eq_ignore_ascii_case(value))
            && !goes_on(value.chars().next(), text[..at].chars().rev())
            && !goes_on(value.chars().next_back(), text[at + value.len()..].chars())
    })
}

/// Whether `answer` is `value`, apart from a full stop, and quotes or emphasis around it.
fn is_exactly(answer: &str, value: &str) -> bool {
    let answer = comparable(answer);
    let value = comparable(value);
    let unmarked = without_markdown(&answer);
    let unquoted = regex!(r#"^["'](.*)["']\.?$"#).replace(&unmarked, "$1");
    [&*answer, &unmarked, &unquoted]
        .iter()
        .any(|form| form.trim_end_matches('.') == value.trim_end_matches('.'))
}

#[derive(Deserialize)]
pub struct Exact {
    value: Expression,
}

impl Judge for Exact {
    fn judge(&self, input: &mut JudgeInput) -> Step<f64> {
        Ok(is_exactly(input.answer(), &expected(&self.value, input)?).into())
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

/// Notices a sentence of the request that was lost or broken off on its way through the team.
#[derive(Deserialize)]
pub struct KeepsSentences {
    /// Whether to give the share of the sentences that are whole, in place of all or nothing.
    #[serde(default)]
    partial: bool,
}

impl Judge for KeepsSentences {
    fn judge(&self, input: &mut JudgeInput) -> Step<f64> {
        let all = sentences(&input.record.task.prompt);
        let kept = all.iter().filter(|sentence| repeats(input.answer(), sentence)).count();
        let is_complete = kept == all.len();
        Ok(if self.partial && !is_complete {
            kept as f64 / all.len() as f64
        } else {
            is_complete.into()
        })
    }

    fn ignores_speaker(&self) -> bool {
        true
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
        let pattern = &self.pattern.0;
        let answer = input.answer();
        // A pattern that ends in `$` checks the answer's form, so it must see every character.
        let is_loose = !answer.is_ascii() && !pattern.as_str().ends_with('$');
        Ok((pattern.is_match(answer) || (is_loose && pattern.is_match(&as_typed(answer)))).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_found_however_it_is_set() {
        for (text, value) in [
            ("order #642, to rome.", "642"),
            ("to rome.", "Rome"),
            ("1, 500.", "500"),
            ("去北京了", "北京"),
            ("去Rome了", "Rome"),
            ("in San\u{202f}Jose", "San Jose"),
            ("in San\n  Jose", "San Jose"),
            ("in San Jose", "San\u{a0}Jose"),
            ("in **San** Jose", "San Jose"),
            ("Zu\u{308}rich", "Zürich"),
            ("ZÜRICH", "Zu\u{308}rich"),
            ("L’Aquila", "L'Aquila"),
            ("L'Aquila", "L’Aquila"),
            ("pages 10–12", "10-12"),
            ("it is −4", "-4"),
            (r"code XY\-77", "XY-77"),
            ("Ham\u{ad}burg", "Hamburg"),
            ("Ｒｏｍｅ", "Rome"),
            ("the oﬃce", "office"),
            ("HAUPTSTRASSE", "Hauptstraße"),
            ("İzmir", "Izmir"),
            ("H₂O", "H2O"),
            ("Rome¹", "Rome"),
            ("Acme™", "Acme"),
            ("pay 12,500 now", "12500"),
            ("pay $12500", "$12,500"),
            ("use A* search", "A*"),
        ] {
            assert!(has(text, value), "{value} in {text}");
        }
    }

    #[test]
    fn a_value_is_not_found_inside_a_longer_or_different_one() {
        for (text, value) in [
            ("5.75", "5"),
            ("pay 1,500", "500"),
            ("pay 1\u{202f}500", "500"),
            ("order 6420", "642"),
            ("a syndrome", "Rome"),
            ("Roméo", "Rom"),
            ("cafe\u{301}", "cafe"),
            ("Романов", "Роман"),
            ("5²", "52"),
            ("20*30", "2030"),
            ("plan A", "A*"),
            ("anything", "\u{200b}"),
        ] {
            assert!(!has(text, value), "{value} in {text}");
        }
    }

    #[test]
    fn an_exact_answer_may_differ_only_in_its_look() {
        for answer in [" l’aquila. ", "**L'Aquila**", "`L'Aquila`.", "“L’Aquila”"] {
            assert!(is_exactly(answer, "L'Aquila"), "{answer}");
        }
        for answer in ["Not L'Aquila", "L'Aquila?", "LAquila", ""] {
            assert!(!is_exactly(answer, "L'Aquila"), "{answer}");
        }
    }
}
