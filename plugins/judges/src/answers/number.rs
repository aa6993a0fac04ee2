//! The number that an answer comes to.

use inoculate_config::Expression;
use inoculate_core::Problem;
use inoculate_engine::extend::{Judge, JudgeInput, Step};
use regex::regex;
use serde::Deserialize;

use super::numerals::{Numeral, in_plain_notation, numerals};
use crate::{
    expected::expected,
    solution::{Declaration, after_hashes, declarations, last_boxes, standing_part},
    typography::{as_typed, first_sentence, just_before},
};

#[derive(Deserialize)]
pub struct Number {
    value: Expression,
    #[serde(default)]
    tolerance: f64,
}

impl Judge for Number {
    fn judge(&self, input: &mut JudgeInput) -> Step<f64> {
        let text = expected(&self.value, input)?;
        let missing =
            || Problem::bad_input(format!("`{text}` holds no number")).at(self.value.place());
        let wanted = final_number(&text).ok_or_else(missing)?;
        let given = final_number(input.answer());
        Ok(given.is_some_and(|given| given.is_near(&wanted, self.tolerance)).into())
    }

    fn ignores_speaker(&self) -> bool {
        !self.value.uses("agent")
    }
}

/// The number in the last box; or else after `####`; or else the one last called the answer; or
/// else the last one. An answer that offers a choice of numbers has none.
fn final_number(reply: &str) -> Option<Numeral> {
    let reply = as_typed(reply);
    let reply = standing_part(&reply);
    if let [first, others @ ..] = &last_boxes(reply)[..] {
        let agrees =
            |number: &Numeral, other| boxed(other).is_some_and(|other| other.is_near(number, 0.0));
        return boxed(first).filter(|number| others.iter().all(|other| agrees(number, other)));
    }
    let text = in_plain_notation(reply);
    let text = after_hashes(&text).unwrap_or(&text);
    declarations(text).find_map(declared).unwrap_or_else(|| last_number(text))
}

/// The one number in a box, or after the last `=` in it.
fn boxed(contents: &str) -> Option<Numeral> {
    let text = in_plain_notation(contents);
    let result = text.rsplit('=').next()?;
    let numbers = numerals(result);
    let (first, others) = numbers.split_first()?;
    let is_formula = regex!(r"[<>≤≥]|\\(?:[lg]eq?|neq?|pm)\b|[0-9][a-fnxyz]\b").is_match(result);
    (!is_formula && (others.is_empty() || is_qualifier(&result[first.span.end..])))
        .then(|| first.clone())
}

/// Whether the words `after` a number only say what it is for, as in ` eggs in 3 days`.
fn is_qualifier(after: &str) -> bool {
    let qualifier = regex!(
        r"(?x) ^(?:\ +[a-z]+){0,4} \ (?:in|for|after|over|per|from|out\ of)
            \ (?:the\ )?(?:last\ |first\ )? [0-9]+ (?:\ (?:[a-z]+|[0-9]+))+ \W*$"
    );
    qualifier.is_match(after) && !regex!(r" (?:so|which|or|is|are) ").is_match(after)
}

/// `None` if this declares no number, and `Some(None)` if it declares one that is no answer.
fn declared(declaration: Declaration) -> Option<Option<Numeral>> {
    let sentence = first_sentence(declaration.rest);
    let numbers = numerals(sentence);
    let first = numbers.first()?;
    let lead = regex!(r"^(?:[\s*_`(~≈€£¥₹]|about|approximately|exactly|[a-z] ?=)*$");
    if !lead.is_match(&sentence[..first.span.start]) {
        return declaration.is_final.then(|| last_number(sentence));
    }
    let is_item = first.value == 1.0 && declaration.rest.contains("\n2. ");
    let is_step = is_item || sentence.contains('=') || sentence.split_whitespace().count() > 4;
    let goes_on = || declaration.rest[sentence.len()..].contains(|c: char| c.is_ascii_digit());
    if declaration.is_label && is_step && goes_on() {
        return None;
    }
    let operation = regex!(r"^ ?(?:[-+×x*÷]|to|times|plus|minus|divided by) ?\(?[0-9]");
    let at = if operation.is_match(&sentence[first.span.end..]) {
        let equals = sentence.rfind('=').unwrap_or(sentence.len());
        numbers.iter().position(|number| number.span.start > equals)
    } else {
        Some(0)
    };
    Some(at.and_then(|at| unless_hedged(sentence, &numbers, at)))
}

/// The last number that is neither an aside nor denied, unless another in its sentence is the only
/// one in bold, or the result of an equation.
fn last_number(text: &str) -> Option<Numeral> {
    let without_asides = regex!(r" \([^()=\n]*\)| ?\[[0-9]+\]").replace_all(text, " ");
    let ends_in_aside = regex!(r"[0-9][^.\n(]*\.? (?:\([^()=\n]*\)|\[[0-9]+\])\W*$").is_match(text);
    let text = if ends_in_aside { &without_asides } else { text };
    let mut numbers = numerals(text);
    let denial = regex!(r"(?i)(?:\bnot|n't|instead of|rather than)(?: be)? [*€£]*$");
    numbers.retain(|number| !denial.is_match(just_before(text, number.span.start)));

    let last = numbers.last()?.span.start;
    let sentence_ends = regex!(r"[.!?:][*_]*\s|\n").find_iter(&text[..last]);
    let sentence = sentence_ends.last().map_or(0, |end| end.end());
    let bold = regex!(r"\*\*[^*\n]+\*\*").find_iter(&text[sentence..]).last();
    let is_bold = |at: &usize| {
        let start = numbers[*at].span.start.checked_sub(sentence);
        bold.zip(start).is_some_and(|(bold, start)| bold.range().contains(&start))
    };
    let result = text[sentence..].rfind('=').and_then(|equals| {
        let at = numbers.iter().position(|number| number.span.start > sentence + equals)?;
        is_qualifier(&text[numbers[at].span.end..]).then_some(at)
    });
    let at = match Vec::from_iter((0..numbers.len()).filter(is_bold))[..] {
        [only] if !text[numbers[only].span.end..].contains('=') => only,
        _ => result.unwrap_or(numbers.len() - 1),
    };
    unless_hedged(text, &numbers, at)
}

/// The number `at`, unless it is one of two alternatives, as in `12 or 13`.
fn unless_hedged(text: &str, numbers: &[Numeral], at: usize) -> Option<Numeral> {
    let are_alternatives = |pair: &[Numeral]| {
        let one = &pair[0];
        let other = &pair[1];
        let gap = &text[one.span.end..other.span.start];
        let or = regex!(r"^\**( [a-z]+)??[*,]* \(?or(?: maybe| perhaps| possibly)? [*€£]*$");
        // In `2 hours or 120 minutes` the second only restates the first, as it does in `1/3 or 0.33`.
        let has_same_unit = |found: regex::Captures| {
            found.get(1).is_none_or(|unit| text[other.span.end..].starts_with(unit.as_str()))
        };
        let is_rounded = text[one.span.start..other.span.end].contains('/');
        let is_range = gap == " and " && just_before(text, one.span.start).ends_with("between ");
        (is_range || or.captures(gap).is_some_and(has_same_unit))
            && !one.is_near(other, if is_rounded { 0.01 } else { 0.0 })
    };
    let neighbours = &numbers[at.saturating_sub(1)..numbers.len().min(at + 2)];
    (!neighbours.windows(2).any(are_alternatives)).then(|| numbers[at].clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_read(cases: &[(&str, &str)], are_equal: bool) {
        let is_misread = |(answer, gold): &&(&str, &str)| {
            let gold = Numeral { span: 0..0, value: gold.parse().unwrap(), is_percent: false };
            final_number(answer).is_some_and(|given| given.is_near(&gold, 0.0)) != are_equal
        };
        assert_eq!(Vec::from_iter(cases.iter().filter(is_misread)), [&("", ""); 0]);
    }

    #[test]
    fn numbers_are_read_as_people_write_them() {
        #[rustfmt::skip]
        assert_read(&[
            ("so $1,250.50.", "1250.5"), ("3, then -4", "-4"), ("9-5", "5"), ("is .5", "0.5"),
            ("1,2345", "2345"), ("1,2,3", "3"), ("a loss: −$40", "-40"), ("$-40", "-40"),
            ("negative 4", "-4"), ("(3+4)-2", "2"), (r"$4{,}500$", "4500"), (r"4,\!500", "4500"),
            (r"\$4\,500", "4500"), ("4\u{202f}500 €", "4500"), ("4'500", "4500"), ("4,500kg", "4500"),
            ("1,00,000", "100000"), ("1.234,5", "1234.5"), ("3,5 kg", "3.5"), ("４５", "45"),
            ("是4,500元", "4500"), ("5/8", "0.625"), (r"-\dfrac{5}{8}", "-0.625"), (r"\frac58", "0.625"),
            ("2 1/2 cups", "2.5"), ("2½", "2.5"), (r"2\frac{1}{2}", "2.5"), ("1.5E-3", "0.0015"),
            (r"3 \times 10^{4}", "30000"), ("3×10⁻²", "0.03"), ("2^10", "1024"), ("$1.2 million", "1200000"),
            ("$70k", "70000"), ("40%", "40"), (r"40\%", "0.4"), ("36 cm^2", "36"), ("36 m²", "36"),
            (r"36 \text{ cm}^{2}", "36"), ("9 tons of CO2", "9"), ("at 2:00 pm", "2"), (r"90^\circ", "90"),
            (r"0.\overline{9}", "1"), ("There are twelve months.", "12"), ("One.", "1"),
            ("three hundred and sixty-six", "366"), ("two thousand three hundred", "2300"),
            ("one hundred twenty thousand", "120000"), ("minus five", "-5"),
        ], true);
    }

    #[test]
    fn the_final_number_is_the_one_that_is_meant() {
        let answers = [
            r"So $\boxed{18}$ dollars in 7 days.",
            r"\boxed{\$18.00} for 9 eggs, in \boxed{}",
            r"\boxed{2 \times 9 = 18 \text{ eggs}}",
            r"First \boxed{9} eggs. Then \boxed{18}.",
            "<answer>18</answer> after 2 steps",
            "#### 18\nThat took 2 steps.",
            "#### 18\nWhat about a month?\n#### 540",
            "#### 20\nWait, I counted twice.\n#### 18",
            "#### 1. Count\n9 eggs\n#### 2. Sell\nShe makes 18.",
            "The answer is 18.\n\nQ: And in 2 days?\nA: The answer is 36.",
            "Q: How many eggs?\nAnswer: 9\nQ: And dollars?\nAnswer: 18",
            "The answer is 18, because 9 eggs cost 2 each.",
            "The answer is 9 × 2 = 18 for 1 day.",
            "The answer is eighteen. That took 2 steps.",
            "The answer is 20. Oops, 9 * 2 = 18.",
            "**Final Answer:** **$18**\n\nAsk me 1 more!",
            "## Final answer\nShe makes $18.\n\nChecked in 2 ways.",
            "Answer: 18\nExplanation: she sells 9 eggs at 2 each.",
            "Answer: 16 - 7 = 9 eggs are left. They bring 18.",
            r#"{"answer": 18, "confidence": 0.9}"#,
            "You might think the answer is 20. It is 18.",
            "She makes **$18** from 9 eggs.",
            "She sells **9** eggs, for 9 * 2 = 18",
            "She makes 18 dollars (9 eggs at 2 each).",
            "It is 18, not 20.",
            "It is 18. (See step 2.)",
            "She makes 9 * 2 = 18 dollars in 7 days.",
            "That is 9 * 120 = 1080 seconds so done in 18 minutes.",
            r"\boxed{18 \text{ dollars for 9 eggs}}",
            "Answer:\n1. She has 9 eggs\n2. She makes 18",
            "It is 18 or 18.0",
            "1080 seconds or 18 minutes",
        ];
        assert_read(&answers.map(|answer| (answer, "18")), true);
    }

    #[test]
    fn a_part_of_a_number_or_a_hedge_is_no_answer() {
        #[rustfmt::skip]
        assert_read(&[
            ("none", "0"), ("5/8", "8"), ("5/8", "5"), (r"4{,}500", "500"), ("4 500", "500"),
            ("3,5", "5"), ("4e2", "2"), ("-4", "4"), ("1e-12", "2e-12"), ("5 million", "5"),
            (r"\boxed{2\sqrt{3}}", "2"), (r"\boxed{2\sqrt{3}}", "3"), ("It is 2π", "2"),
            (r"\frac{\pi}{2}", "2"), (r"\boxed{x > 3}", "3"), (r"\boxed{3x}", "3"), (r"0.\overline{3}", "0"),
            ("3 or 4", "4"), ("The answer is 3 or 4.", "3"), ("3 eggs, or maybe 4 eggs", "4"),
            ("between 3 and 4", "4"), ("The answer is 3-4", "3"), (r"\boxed{3} or \boxed{4}", "4"),
            (r"\boxed{3, 4}", "4"), ("The answer is not 4.", "4"), ("No one knows.", "1"),
            ("two thirds", "2"), ("1000000000001", "1000000000000"),
        ], false);
    }
}
