//! Undoes what only changes the look of a text: typesetting, Markdown and LaTeX styles.

use std::borrow::Cow;

use regex::regex;
use unicode_normalization::{UnicodeNormalization, char::decompose_compatible};

/// `text` with the quotes, dashes, spaces and letter forms of a keyboard. Accents stay.
pub fn as_typed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return Cow::Borrowed(text);
    }
    let mut typed = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '‘' | '’' | '‚' | '‛' | 'ʼ' | '´' | '′' => typed.push('\''),
            '“' | '”' | '„' | '‟' | '″' | '«' | '»' => typed.push('"'),
            '\u{2010}'..='\u{2015}' | '−' => typed.push('-'),
            '⁄' => typed.push('/'),
            '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{fe0f}' | '\u{feff}' => {}
            // Their compatibility forms would turn 5² into 52, and 1½ into 11/2.
            '²' | '³' | '¹' | '⁰'..='ⁿ' | '¼'..='¾' | '⅐'..='⅞' | '™' => {
                typed.push(c);
            }
            _ => decompose_compatible(c, |part| typed.push(part)),
        }
    }
    Cow::Owned(typed.nfc().collect())
}

/// `text` without Markdown's emphasis, code marks and escapes. The sign in `2*3` stays.
pub fn without_markdown(text: &str) -> Cow<'_, str> {
    regex!(r"\\([-_.#$*+!|])|\B\*+|\*+\B|`+|\b_+|_+\b").replace_all(text, "$1")
}

/// `text` without LaTeX's delimiters, spacing and text styles.
pub fn without_latex(text: &str) -> String {
    let style = regex!(r"\\(?:text[a-z]*|mbox|math(?:rm|bf|it|sf)|boxed|fbox)\s*\{([^{}]*)\}");
    let text = regex!(r"\{,\}|,\\! *").replace_all(text, ",");
    // Twice, for a style in a box.
    let text = style.replace_all(&text, "$1");
    let text = style.replace_all(&text, "$1");
    let text = regex!(r"\\[,;: ]|\\q?quad|~").replace_all(&text, " ");
    regex!(r"\\(%)|\\[()\[\]!]|\\left|\\right|\\?\$").replace_all(&text, "$1").into_owned()
}

/// `text` without what it quotes, unless it is all one quotation.
pub fn without_quotations(text: &str) -> Cow<'_, str> {
    let quotation =
        regex!(r#"(?mx) "(?:\\.|[^"\\\n])*" | \B'\w (?:[^'\n] | \b'\b)* '\B | ^[\ \t]*>.*"#);
    let own = quotation.replace_all(text, "\"\"");
    if own.contains(char::is_alphanumeric) { own } else { Cow::Borrowed(text) }
}

/// The few words before `at`. A pattern that looks back is tried on these, to keep its time bounded.
pub fn just_before(text: &str, at: usize) -> &str {
    &text[text.floor_char_boundary(at.saturating_sub(60))..at]
}

/// The start of `text`, up to the end of its first sentence or line, and at most 1,000 bytes.
pub fn first_sentence(text: &str) -> &str {
    let text = &text[..text.floor_char_boundary(1_000)];
    let end = regex!(r"(?:^|[^.\\])([.!?])[*_]*\s|([\n。])").captures(text);
    end.and_then(|end| end.get(1).or(end.get(2))).map_or(text, |end| &text[..end.start()])
}
