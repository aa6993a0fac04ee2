//! The letter that an answer picks from a multiple choice.

use inoculate_config::Expression;
use inoculate_engine::extend::{Halt, Judge, JudgeInput, Step};
use inoculate_records::record::Blame;
use regex::regex;
use serde::Deserialize;

use crate::{
    expected::expected,
    solution::{declarations, last_boxes, standing_part},
    typography::{as_typed, first_sentence, without_latex, without_markdown},
};

#[derive(Deserialize)]
pub struct Choice {
    letter: Expression,
}

impl Judge for Choice {
    fn judge(&self, input: &mut JudgeInput) -> Step<f64> {
        let text = expected(&self.letter, input)?;
        let no_letter = || Halt::failed(Blame::Judge, format!("`{text}` is no letter from A to J"));
        let wanted = chosen_letter(&text).ok_or_else(no_letter)?;
        Ok((chosen_letter(input.answer()) == Some(wanted)).into())
    }
}

/// The letter in the last box; or else the one last called the answer; or else the only one that is
/// marked as a choice. An answer that offers several has none.
fn chosen_letter(reply: &str) -> Option<char> {
    let plain = |text: &str| without_markdown(&without_latex(text)).into_owned();
    let reply = as_typed(reply);
    let reply = standing_part(&reply);
    if let Some(boxed) = pick(&plain(&last_boxes(reply).join(" or "))) {
        return boxed;
    }
    let text = plain(reply);
    let preference = regex!(
        r"(?imx) \b(?:correct|right|best|my|final|the)\ (?:choice|option|letter)(?:\ is:?|:)
            | ^(?:choice|option):
            | \bI(?:'d|'ll|\ would|\ will)?\ (?:choose|pick|select|go\ with|say)"
    );
    let preferred =
        || preference.find_iter(&text).filter_map(|found| pick(&text[found.end()..])).last();
    let declared = declarations(&text).find_map(|declaration| pick(declaration.rest));
    declared.or_else(preferred).unwrap_or_else(|| marked_letter(&text))
}

/// `None` if `text` opens with no letter, and `Some(None)` if it goes on to offer another.
fn pick(text: &str) -> Option<Option<char>> {
    let (letter, rest) = leading_letter(text)?;
    let rest = first_sentence(rest);
    // After an option's own words, only `or` and a bracket surely begin another.
    let joint =
        regex!(r"^[)\]]?(?:[ ,(]*(?:or|and|and/or|[,;/&])(?: maybe| possibly)? *|(?<far>.*? or ))");
    let other = joint.captures(rest).and_then(|found| {
        let next = &rest[found.get_match().end()..];
        leading_letter(next).filter(|_| found.name("far").is_none() || next.starts_with('('))
    });
    let is_hedge = other.is_some_and(|(other, after)| other != letter && !is_discussed(after));
    let is_list = regex!(r"^(?: [A-J])+$").is_match(rest);
    Some((!is_hedge && !is_list).then_some(letter))
}

/// The choice that `text` opens with, in upper case, and what follows it.
fn leading_letter(text: &str) -> Option<(char, &str)> {
    let opening = regex!(
        r#"(?ix) ^(?:[\s:("'\[{-] | option | choice | letter | either
            | clearly | definitely | probably | likely)* ([a-j])(?-u:\b)"#
    );
    let found = opening.captures(text)?.get(1)?;
    let letter = found.as_str().chars().next()?;
    let rest = &text[found.end()..];
    // As in `C++`, `I'm`, `B-cell` and `e.g.`
    let is_in_word = regex!(r"^(?:[+#]|['.-][a-zA-Z])").is_match(rest);
    // As in `a dog`, `A dog` and `I think`.
    let may_be_word = letter.is_lowercase() || matches!(letter, 'A' | 'I');
    let is_word = may_be_word
        && regex!(r"^ +[a-z]").is_match(rest)
        && !regex!(r"^ (?:or|and|is|because|since|as|but|which)\b").is_match(rest);
    (!is_in_word && !is_word).then_some((letter.to_ascii_uppercase(), rest))
}

/// Whether the words `after` a letter say something about it other than that it is right.
fn is_discussed(after: &str) -> bool {
    let remark = regex!(
        r"(?x) ^[)\]]? (?:,?\ (?:and\ |or\ )?\(?[A-J]\)?)* \ (?:is|are|would|does|do|can)
            (?<praise>\ (?:both\ |all\ |also\ )?(?:correct|right|true|possible))?"
    );
    remark.captures(first_sentence(after)).is_some_and(|found| found.name("praise").is_none())
}

fn marked_letter(text: &str) -> Option<char> {
    let mut lines = text.trim().lines();
    let first = lines.next()?;
    let last = lines.next_back();
    let alone = |line| regex!(r"^\W*([A-Ja-j])\W*$").captures(line)?[1].to_uppercase().pop();
    let praised = regex!(r"\b([A-J])\)? is (?:the )?(?:correct|right|best|answer)\b");
    let mut sure = Vec::from_iter(alone(first).into_iter().chain(last.and_then(alone)));
    sure.extend(praised.captures_iter(text).filter_map(|found| found[1].chars().next()));

    let mark = regex!(
        r"(?mx) (?<denied>(?i:not|n't)\ (?i:option\ )?)? (?:
            [(\[](?<bracketed>[A-J])[)\]] | ^[\ \#>-]*(?<listed>[A-J])(?:[.):]|\ -|\ *\r?$)
          | \A\s*\(?(?<small>[a-j])\)
          | \b(?i:option|choice|answer(?:'s|\ -)?|it's|it\ is|so,)\ (?<named>[A-J])\b )"
    );
    let rejection = regex!(r"^[^.\n]{0,60}?\b(?:wrong|incorrect|false|(?:is|does)(?: not|n't))\b");
    let marked = mark.captures_iter(text).filter_map(|found| {
        let letter = found.iter().flatten().last()?;
        let is_rejected = found.name("denied").is_some()
            || (is_discussed(&text[letter.end()..]) && rejection.is_match(&text[letter.end()..]));
        pick(&text[letter.start()..]).filter(|_| !is_rejected)
    });
    let picks =
        if sure.is_empty() { marked.collect() } else { Vec::from_iter(sure.into_iter().map(Some)) };
    picks.first().copied()?.filter(|&first| picks.iter().all(|&other| other == Some(first)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_choice_is_one_letter_that_is_meant_as_one() {
        let answers = [
            "B",
            "b",
            "(b)",
            "B) Paris",
            "**B**",
            "Ｂ",
            "It is (B).",
            "It's B.",
            "Option B",
            "Choice: B",
            "Answer: (B)",
            "answer: b",
            "**Answer:** `B`",
            "__Answer__: _B_",
            "Answer:\n\nB. Paris",
            r"Answer: \(B\)",
            r"So $\boxed{\text{(B) } 12}$, unlike (A).",
            r"\boxed{\textbf{B}}",
            "<answer>B</answer>",
            r#"{"answer": "B", "why": "(A) fails"}"#,
            "答案是B",
            "The correct option is B, as (A) is too small.",
            "The answer to this question is option B.",
            "I would choose B over (C).",
            "(A) is too small, so B is correct.",
            "Not (A). The answer is B.",
            "Not (A), but (B).",
            "The answer is B. Option A is wrong. Answer C is too.",
            "The answer is B, and A is wrong.",
            "The answer is B, not A.",
            "Answer: B, I think.",
            "Answer: B) vitamin A or C",
            "B. The answer I chose is right",
            "B. Paris\n(A) is wrong.",
            "B\n\nA. too small\nB. fits\nC. too large",
            "The answer is A. Wait, no: the answer is B.",
            "Answer: B\nIf the answer is A, the sum is odd.",
            "Answer: B\n\nQuestion: And the next?\nAnswer: D",
            "Answer: A good question. It is (B).",
        ];
        let misread = answers.into_iter().filter(|answer| chosen_letter(answer) != Some('B'));
        assert_eq!(Vec::from_iter(misread), [""; 0]);
        for (answer, letter) in [("The answer is A because it fits", 'A'), ("Answer: I", 'I')] {
            assert_eq!(chosen_letter(answer), Some(letter));
        }
    }

    #[test]
    fn a_word_or_a_hedge_is_no_choice() {
        let answers = [
            "",
            "A dog barks.",
            "I think so.",
            "Answer: I don't know.",
            "The answer is a number.",
            "Answer: Both",
            "The answer is C++.",
            "The answer is not B.",
            "(A) or (B)",
            "Answer: B/C",
            "Answer: b or c",
            "Answer: B, C",
            "Answer: B and C are both correct.",
            "Answer: A B C D",
            "Answer: **B** and **D**",
            "The answer is either B or C.",
            "The answer is B (or maybe C).",
            "Answer: (A) Rome or (B) Paris",
            r"\boxed{A} or \boxed{B}",
            "A. Rome\nB. Paris",
        ];
        let misread = answers.into_iter().filter(|answer| chosen_letter(answer).is_some());
        assert_eq!(Vec::from_iter(misread), [""; 0]);
    }
}
