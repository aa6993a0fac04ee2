//! Takes out of an answer all that does not change its value: spacing, styles and units.

use std::sync::LazyLock;

use regex::{Regex, regex};

use crate::{notation::standard_notation, typography::as_typed};

pub struct Tidied {
    pub text: String,
    /// What an answer may leave out, but not get wrong: a unit, or the base of `52_8`.
    pub unit: Option<String>,
}

/// Patterns and their replacements, in order.
const RULES: &[(&str, &str)] = &[
    (r"^[\s*`]+|`|(\S)\*\*([\s.,]|$)", "$1$2"),
    (r"\\\\", " ; "),
    (r"\\(?:left|right)\b|\\boxed|\\displaystyle|\\[bB]igg?[lr]?|\\?\$|\\[()\[\]]", ""),
    (r"(\d)(?:,\\!\s*|\{,\}|\\,)(\d{3})", "$1$2"),
    (r"(\d)(?:,\\!\s*|\{,\}|\\,)(\d{3})", "$1$2"),
    (r"\\[!,;: ]|\\q?quad|~", " "),
    (r"\\[dtc](frac|binom)", r"\$1"),
    (r"\\[lr]?vert", "|"),
    (r"\\langle", "("),
    (r"\\rangle", ")"),
    (r"\binf(?:inity)?\b", r"\infty"),
    (r"((?:sin|cos|tan)\s*\(?)\s*(\d+)\s*(?:\^\s*(?:\\circ|\{\\circ\})|°)", r"$1($2\pi/180)"),
    (r"\^\s*\{?\s*\\circ\s*\}?|°|\\degree", ""),
    (r"^([^%]*?)\\?%[\s.]*$", "$1 percent"),
    (r"\\?%", ""),
    (r"\s*(?:,?\s*\\(?:text|mbox)\s*\{\s*or\s*\}|,? or |\\lor\b|\\vee\b)\s*", "∨"),
    (r"\s*(?:,?\s*\\(?:text|mbox)\s*\{\s*and\s*\}|,? and |\\land\b|\\wedge\b)\s*", "∧"),
    (r"\{([^{}]+)\\over\b([^{}]+)\}", r"\frac{$1}{$2}"),
    (r"\\leq(?:slant)?|\\le(\b|\d)|<=|⩽", "≤$1"),
    (r"\\geq(?:slant)?|\\ge(\b|\d)|>=|⩾", "≥$1"),
    (r"\\neq|\\ne(\b|\d)|\\not\s*=|\s!=", "≠$1"),
    (r"\\lt(\b|\d)", "<$1"),
    (r"\\gt(\b|\d)", ">$1"),
    (r"\\(?:text|mbox|mathrm)\s*\{\s*m(/s)?\s*\}", " meter$1"),
    (r"\\(?:text(?:bf|it|rm|normal)?|mbox|math(?:rm|bf|it)|operatorname)\s*\{([^{}]*)\}", "$1"),
    (r"^\s*\\\{\s*[a-z]\s*(?:\\in[^|:]*?)?(?:[|:]|\\mid)(.*)\\\}[\s.]*$", "$1"),
    (r"^\s*[a-zA-Z]\s*\\in\b", ""),
    (r"(?i)^\s*(?:no (?:real )?solutions?|\\\{\s*\\\})[\s.]*$", r"\emptyset"),
    (r"(?i)^\s*all real numbers[\s.]*$", r"(-\infty,\infty)"),
    (r"\(-\\infty,\\infty\)\s*(?:\\setminus|-)\s*\\\{([^,]+)\\\}", r"(-\infty,$1)\cup($1,\infty)"),
    // A rounded value may follow the exact one.
    (r"(.*(?:\d|\\pi).*?)\\approx[-\d.\s]+$", "$1"),
    (r"\\(sin|cos|tan)\s*\^\s*\{\s*-1\s*\}", r"\arc$1"),
    (r"([0-9.]*[0-9])[eE]([0-9]+)", "($1*10^{$2})"),
    (r"(\d)\s+thousand\b", "$1*10^{3}"),
    (r"(\d)\s+million\b", "$1*10^{6}"),
    (r"(\d)\s+billion\b", "$1*10^{9}"),
    (r"([<>≤≥]\s*-?\d{1,3}),(\d{3})\b", "$1$2"),
    (r"\*\*", "^"),
    (r"\\cdot|\\times|[×·⋅]", "*"),
    (r"\\div|÷", "/"),
    (r"\{[bp]matrix\}", "{matrix}"),
    (r"^\s+|[\s.]+$", ""),
];

const SYMBOLS: &[(&str, &str)] = &[
    (r"\varnothing", r"\emptyset"),
    ("∅", r"\emptyset"),
    (r"\mathbb{R}", r"(-\infty,\infty)"),
    ("ℝ", r"(-\infty,\infty)"),
    ("π", r"\pi "),
    ("θ", r"\theta "),
    ("∞", r"\infty "),
    ("√", r"\sqrt "),
    ("±", r"\pm "),
    ("∪", r"\cup "),
    ("∈", r"\in "),
    ("≈", r"\approx "),
];

/// Short names of units, and their long ones.
const UNITS: &[(&str, &str)] = &[
    ("cm", "centimeter"),
    ("mm", "millimeter"),
    ("km", "kilometer"),
    ("kg", "kilogram"),
    ("ft", "foot"),
    ("feet", "foot"),
    ("in", "inch"),
    ("inches", "inch"),
    ("lb", "pound"),
    ("min", "minute"),
    ("rad", "radian"),
    ("deg", "degree"),
];

pub fn tidy(answer: &str) -> Tidied {
    static COMPILED: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
        let compile = |pattern| Regex::new(pattern).expect("the rules are valid");
        RULES.iter().map(|&(pattern, replacement)| (compile(pattern), replacement)).collect()
    });
    let text =
        SYMBOLS.iter().fold(answer.to_owned(), |text, (sign, name)| text.replace(sign, name));
    let text = regex!("[₀-₉]+").replace_all(&text, "_{$0}");
    let text = standard_notation(&as_typed(&text));
    let text =
        COMPILED.iter().fold(text, |text, (rule, to)| rule.replace_all(&text, *to).into_owned());
    // Between values, `and` and `or` only make a list.
    let is_condition = text.contains(['<', '>', '≤', '≥', '≠']);
    let text = if is_condition { text } else { text.replace(['∧', '∨'], ", ") };
    let (text, unit) = match split_unit(&text) {
        Some((amount, unit)) => (amount.to_owned(), Some(unit)),
        None => (text, None),
    };
    let text = gather_assignments(&text).unwrap_or(text);
    let is_grouped = |side: &str| regex!(r"^-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?$").is_match(side);
    let ungroup = |side: &str| if is_grouped(side) { side.replace(',', "") } else { side.into() };
    let text = text.split('=').map(str::trim).map(ungroup).collect::<Vec<_>>().join("=");
    match regex!(r"^(\d+)_\{?(\d+)\}?$").captures(&text) {
        Some(number) => Tidied { text: number[1].to_owned(), unit: Some(number[2].to_owned()) },
        None => Tidied { text, unit },
    }
}

/// `x = 1, x = 2` as the list `1,2`, and `y = 2, x = 1` as `(x,y)=(1,2)`.
fn gather_assignments(text: &str) -> Option<String> {
    let items = text.split(',').map(|item| item.split_once('=').filter(|sides| is_name(sides.0)));
    let mut items = items.collect::<Option<Vec<_>>>().filter(|items| items.len() > 1)?;
    items.sort_by_key(|(name, _)| name.trim());
    let (mut names, values): (Vec<_>, Vec<_>) =
        items.into_iter().map(|(name, value)| (name.trim(), value)).unzip();
    names.dedup();
    match names.len() {
        1 => Some(values.join(",")),
        count => {
            (count == values.len()).then(|| format!("({})=({})", names.join(","), values.join(",")))
        }
    }
}

/// The amount in `12 square feet` or `3 red apples`, and the first word of its unit.
fn split_unit(text: &str) -> Option<(&str, String)> {
    let measured = regex!(
        r"^(.*(?:[\d}]|\\pi))(\s*)(?:square |cubic )?([a-z]{2,})(?:[ /][a-z]+)*(?:\^\{?\d\}?)?$"
    );
    let operation = regex!(
        r"(?x) \b(?: sqrt | pi | (?:arc)?(?:sin|cos|tan)h? | cot | sec | csc | exp | ln | log
            | root | squared | cubed | factorial | times\ [a-z]+ | plus | minus | over | power
            | dozen | hundred | [a-z]*illion | half | halves | thirds? | quarters
            | (?:four|fif|six|seven|eigh|nin|ten)ths?
            | not | wrong | incorrect | more | less | fewer )\b"
    );
    let parts = measured.captures(text)?;
    let amount = parts.get(1)?.as_str();
    let word = &parts[3];
    let known = UNITS.iter().find(|(short, _)| word == *short).map(|(_, long)| *long);
    // The letters of a product, as in `2 xyz`, are in order.
    let is_word = word.len() > 2 && !word.as_bytes().is_sorted_by(|one, next| one < next);
    let is_unit = known.is_some() || (is_word && (!parts[2].is_empty() || word.len() > 3));
    let unit = known.unwrap_or(word.trim_end_matches('s')).replace("metre", "meter");
    (is_unit && !operation.is_match(&text[amount.len()..])).then(|| (amount.trim(), unit))
}

/// A name, a word or a choice such as `(C)`, in lower case.
pub fn as_words(text: &str) -> Option<String> {
    let bare = text.trim_matches(['(', ')', ' ']);
    let is_choice = matches!(bare, "A" | "B" | "C" | "D" | "E");
    let is_words = bare.len() > 2 && bare.chars().all(|c| c.is_alphabetic() || c == ' ');
    (is_choice || is_words).then(|| bare.to_lowercase())
}

/// Whether `text` only names the answer, as in `x_1 = `, `f(x) = `, `AB = ` or `(x, y) = `.
pub fn is_name(text: &str) -> bool {
    let name = regex!(
        r"(?x) ^\s*(?: (?:[a-zA-Z]|\\(?:theta|alpha|beta)) (?:_(?:\w|\{\w+\}))? (?:\(\w\))?
            | (?:\\angle\s*)?[A-Z]{1,3} | [A-Za-z][a-z]{3,} | \([a-z](?:,\ ?[a-z])+\) )\s*$"
    );
    name.is_match(text)
}

/// Without the spaces that mean nothing. One between digits does.
pub fn bare(text: &str) -> String {
    regex!(r"(\d) +(\d)").replace_all(text, "$1~$2").replace(' ', "")
}
