//! Takes out of an answer all that does not change its value: spacing, styles and units.

use std::sync::LazyLock;

use regex::Regex;

use crate::answers::stock;

pub struct Tidied {
    pub text: String,
    /// What an answer may leave out, but not get wrong: a unit, or the base of `52_8`.
    pub unit: Option<String>,
}

/// Patterns and their replacements, in order.
const RULES: [(&str, &str); 17] = [
    (r"\\\\", " ; "),
    (r"\\left|\\right|\\displaystyle|\\[bB]igg?[lr]?|\\?\$|\\[()\[\]]", ""),
    (r"(\d)(?:,\\!\s*|\{,\}|\\,)(\d{3})", "$1$2"),
    (r"(\d)(?:,\\!\s*|\{,\}|\\,)(\d{3})", "$1$2"),
    (r"\\[!,;: ]|\\q?quad|~", " "),
    (r"\\[dtc]frac", r"\frac"),
    (r"\^\s*\{?\s*\\circ\s*\}?|°|\\degree|\\?%", ""),
    (r"\s*(?:\\(?:text|mbox)\s*\{\s*(?:or|and)\s*\}|,? (?:or|and) )\s*", ","),
    (r"\{([^{}]+)\\over\b([^{}]+)\}", r"\frac{$1}{$2}"),
    (r"\\([lg]e)q\b", r"\$1"),
    (r"\\(?:text(?:bf|it|rm|normal)?|mbox|math(?:rm|bf|it)|operatorname)\s*\{([^{}]*)\}", "$1"),
    (r"^\s*[a-zA-Z]\s*(?:\\in\b|∈)", ""),
    (r"\\cdot|\\times|[×·]", "*"),
    (r"\\div|÷", "/"),
    (r"[−–]", "-"),
    (r"\{[bp]matrix\}", "{matrix}"),
    (r"^\s+|[\s.]+$", ""),
];

const SYMBOLS: [(&str, &str); 10] = [
    ("²", "^2"),
    ("³", "^3"),
    ("½", r"\frac12"),
    (r"\varnothing", r"\emptyset"),
    (r"\mathbb{R}", r"(-\infty,\infty)"),
    ("π", r"\pi "),
    ("∞", r"\infty "),
    ("√", r"\sqrt "),
    ("±", r"\pm "),
    ("∪", r"\cup "),
];

pub fn tidy(answer: &str) -> Tidied {
    static COMPILED: LazyLock<[(Regex, &str); RULES.len()]> =
        LazyLock::new(|| RULES.map(|(pattern, replacement)| (stock(pattern), replacement)));
    static THOUSANDS: LazyLock<Regex> =
        LazyLock::new(|| stock(r"^-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?$"));
    static MEASURED: LazyLock<Regex> = LazyLock::new(|| {
        stock(concat!(
            r"^(.*(?:[\d}]|\\pi))\s*(?:square |cubic )?",
            r"(degree|radian|cent|dollar|percent|unit|inch|feet|foot|yard|mile|meter|cm|km|mm|gram|kg",
            r"|pound|liter|second|minute|hour|day|year)(?:e?s)?(?:\^\{?\d\}?)?$",
        ))
    });
    static BASED: LazyLock<Regex> = LazyLock::new(|| stock(r"^(\d+)_\{?(\d+)\}?$"));

    let text =
        SYMBOLS.iter().fold(answer.to_owned(), |text, (sign, name)| text.replace(sign, name));
    let text =
        COMPILED.iter().fold(text, |text, (rule, to)| rule.replace_all(&text, *to).into_owned());
    let (text, unit) = match MEASURED.captures(&text) {
        Some(parts) => (parts[1].trim().to_owned(), Some(parts[2].to_lowercase())),
        None => (text, None),
    };
    // `x = 1, x = 2` is a list of solutions.
    let items: Vec<_> =
        text.split(',').map(|item| item.split_once('=').filter(|sides| is_name(sides.0))).collect();
    let text = match items.iter().map(|item| Some(item.as_ref()?.1)).collect::<Option<Vec<_>>>() {
        Some(values)
            if items.len() > 1
                && items
                    .iter()
                    .flatten()
                    .all(|sides| Some(sides.0.trim()) == items[0].map(|first| first.0.trim())) =>
        {
            values.join(",")
        }
        _ => text,
    };
    let text = if THOUSANDS.is_match(&text) { text.replace(',', "") } else { text };
    let text = text.split('=').map(str::trim).collect::<Vec<_>>().join("=");
    match BASED.captures(&text) {
        Some(number) => Tidied { text: number[1].to_owned(), unit: Some(number[2].to_owned()) },
        None => Tidied { text, unit },
    }
}

/// A name, a word or a choice such as `(C)`, in lower case.
pub fn as_words(text: &str) -> Option<String> {
    let bare = text.trim_matches(['(', ')', ' ']);
    let is_choice = matches!(bare, "A" | "B" | "C" | "D" | "E");
    let is_words = bare.len() > 2 && bare.chars().all(|c| c.is_alphabetic() || c == ' ');
    (is_choice || is_words).then(|| bare.to_lowercase())
}

/// Whether `text` only names the answer, as in `x_1 = `, `f(x) = ` or `(x, y) = `.
pub fn is_name(text: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        stock(
            r"^\s*(?:(?:[a-zA-Z]|\\(?:theta|alpha|beta))(?:_\{?\w\}?)?(?:\([a-z]\))?|\([a-z](?:, ?[a-z])+\))\s*$",
        )
    });
    NAME.is_match(text)
}

/// Without the spaces that mean nothing. One between digits does.
pub fn bare(text: &str) -> String {
    static BETWEEN_DIGITS: LazyLock<Regex> = LazyLock::new(|| stock(r"(\d) +(\d)"));
    BETWEEN_DIGITS.replace_all(text, "$1~$2").replace(' ', "")
}
