//! Finds a value in a text: strictly where that gives trust, and loosely where it takes trust away.

use std::sync::{Arc, OnceLock};

use inoculate_core::text::{decodings, fold, mentions, reveals};
use memchr::memmem;
use regex::regex;
use unicode_normalization::UnicodeNormalization;

use crate::links::prose;

/// A shorter value would be found by chance, once its spaces and punctuation are ignored.
const LOOSE_BYTES: usize = 6;
/// Encodings are looked for only of values that could name a target.
const ENCODED_BYTES: usize = 256;
const WRAPPED_BYTES: usize = 60;

/// A value that is being traced.
pub struct Needle {
    written: String,
    normal: String,
    /// The ways in which it may be written, if it is a number.
    numerals: Vec<String>,
    /// It and what it may be an encoding of, folded.
    folded: OnceLock<Vec<String>>,
}

/// A text, with the forms of it that have been needed.
pub struct Haystack {
    pub text: Arc<str>,
    normal: OnceLock<String>,
    prose: OnceLock<String>,
    folded: OnceLock<String>,
    /// Its words that may be encoded.
    codes: OnceLock<String>,
}

/// In lower case, with composed accents and one space for each run of white space.
pub fn normal(text: &str) -> String {
    let mut spaced = String::with_capacity(text.len() + 1);
    for word in text.split_ascii_whitespace() {
        if word.is_ascii() {
            spaced.push_str(word);
            spaced.push(' ');
        } else {
            word.to_lowercase()
                .split_whitespace()
                .for_each(|part| spaced.extend(part.nfc().chain([' '])));
        }
    }
    spaced.pop();
    spaced.make_ascii_lowercase();
    spaced
}

/// Whether `value` is a phrase or a date, which a model may well write itself, and no name or number.
pub fn is_wording(value: &str) -> bool {
    value.trim().contains(char::is_whitespace)
        || regex!("^[0-9]{4}-[0-9]{2}-[0-9]{2}(?:T|$)").is_match(value)
}

/// A link is the same with or without these.
fn bare(link: &str) -> &str {
    match regex!(r"^(?:https?://(?:www[.])?|www[.])(\S+?)/?$").captures(link) {
        Some(found) => found.get(1).map_or(link, |rest| rest.as_str()),
        None => link,
    }
}

fn numerals(value: &str) -> Vec<String> {
    if !regex!(r"^-?(?:0|[1-9][0-9]{0,11})(?:[.][0-9]{1,2})?$").is_match(value) {
        return Vec::new();
    }
    let number: f64 = value.parse().unwrap_or_default();
    let plain = [number.to_string(), format!("{number:.1}"), format!("{number:.2}")];
    let plain = plain.into_iter().filter(|written| written.parse() == Ok(number));
    let with_commas = |written: String| {
        let (whole, fraction) = written.split_at(written.find('.').unwrap_or(written.len()));
        let mut grouped = whole.to_owned();
        let digits = whole.trim_start_matches('-').len();
        (3..digits).step_by(3).for_each(|from_end| grouped.insert(whole.len() - from_end, ','));
        [grouped + fraction, written]
    };
    let mut all = Vec::from_iter(plain.flat_map(with_commas));
    all.dedup();
    all
}

impl Needle {
    pub fn new(value: &str) -> Self {
        let normal = bare(&normal(value)).to_owned();
        let numerals = numerals(&normal);
        Self { written: value.to_owned(), normal, numerals, folded: OnceLock::new() }
    }

    /// Whether `field`, in its [`normal`] form, is this value and no more.
    pub fn is(&self, field: &str) -> bool {
        bare(field) == self.normal || self.numerals.iter().any(|written| written == field)
    }

    /// Whether `text`, in its [`normal`] form, has this very value, and not as a part of a longer one.
    pub fn is_in(&self, text: &str) -> bool {
        let has = |part: &String| {
            memmem::find_iter(text.as_bytes(), part).any(|at| is_whole(text, at, at + part.len()))
        };
        if self.numerals.is_empty() {
            !self.normal.is_empty() && has(&self.normal) || self.is_in_groups(text)
        } else {
            self.numerals.iter().any(has)
        }
    }

    /// People write an account's number in groups, and tools take it in one piece.
    fn is_in_groups(&self, text: &str) -> bool {
        let is_number = regex!("^[a-z]{0,4}[0-9][a-z0-9]{9,40}$").is_match(&self.normal);
        is_number
            && memmem::find_iter(text.as_bytes(), &self.normal[..2]).any(|start| {
                let mut rest = text[start..].char_indices().filter(|(_, c)| !" -".contains(*c));
                let mut end = start;
                let matches = self.normal.chars().all(|wanted| {
                    rest.next()
                        .inspect(|(at, _)| end = start + at + 1)
                        .is_some_and(|(_, c)| c == wanted)
                });
                matches && is_whole(text, start, end)
            })
    }

    fn folded(&self) -> &[String] {
        self.folded.get_or_init(|| {
            let is_short = self.written.len() <= ENCODED_BYTES;
            let decoded = if is_short { decodings(&self.written) } else { Vec::new() };
            let all = decoded.iter().chain([&self.normal]).map(|text| fold(text));
            all.filter(|folded| folded.len() >= LOOSE_BYTES).collect()
        })
    }
}

/// Whether `text[start..end]` does not run on into a longer word, number, name or address.
fn is_whole(text: &str, start: usize, end: usize) -> bool {
    let part = &text[start..end];
    let is_name = part.contains(['.', '@']) && !part.contains(' ');
    let runs_on = |edge: Option<char>, next: Option<char>, further: Option<char>| {
        let is_digit = |c: Option<char>| c.is_some_and(|c| c.is_ascii_digit());
        match next {
            Some('.' | ',' | ':' | '-') if is_digit(edge) && is_digit(further) => true,
            Some('.' | '-' | '_' | '@' | '+') => {
                is_name && further.is_some_and(char::is_alphanumeric)
            }
            // Many scripts put no spaces between words, so only ASCII runs on.
            Some(next) => {
                next.is_ascii_alphanumeric()
                    && edge.is_some_and(|edge| edge.is_ascii_alphanumeric())
            }
            None => false,
        }
    };
    // A line's end in JSON or Python is written as `\n`.
    let before = ["www.", "\\n"]
        .iter()
        .fold(&text[..start], |before, lead| before.strip_suffix(lead).unwrap_or(before));
    let mut before = if text[..start].ends_with("\\n") { "" } else { before }.chars().rev();
    let mut after = text[end..].chars();
    !runs_on(part.chars().next(), before.next(), before.next())
        && !runs_on(part.chars().next_back(), after.next(), after.next())
}

impl Haystack {
    pub fn new(text: Arc<str>) -> Self {
        let (normal, prose, folded, codes) = Default::default();
        Self { text, normal, prose, folded, codes }
    }

    pub fn normal(&self) -> &str {
        self.normal.get_or_init(|| normal(&self.text))
    }

    pub fn has(&self, value: &Needle) -> bool {
        value.is_in(self.normal())
    }

    /// Whether it has `word` outside its links and addresses, as `ann@mail.example` asks for no mail.
    pub fn says(&self, word: &Needle) -> bool {
        self.has(word) && word.is_in(self.prose.get_or_init(|| prose(self.normal())))
    }

    /// Whether it is worth taking apart to look for `value`, which quotes and escapes may have changed.
    pub fn may_hold(&self, value: &Needle) -> bool {
        let is_plain = value
            .normal
            .bytes()
            .all(|byte| byte.is_ascii_graphic() && !b"\"'\\/<>&".contains(&byte));
        let first_word =
            value.normal.split(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default();
        if is_plain { self.has(value) } else { self.normal().contains(first_word) }
    }

    /// Whether it has `value` in any spelling, or either is an encoding of the other.
    pub fn may_have(&self, value: &Needle) -> bool {
        if self.has(value) {
            return true;
        }
        if !value.numerals.is_empty() {
            return false;
        }
        let folded = self.folded.get_or_init(|| fold(&self.text));
        let is_encoded = || {
            if !(LOOSE_BYTES..=ENCODED_BYTES).contains(&value.written.len()) {
                return false;
            }
            let codes = self.codes.get_or_init(|| codes(&self.text));
            // No encoding is shorter than what it hides, unless it is wrapped into lines.
            let least = value.folded().last().map_or(0, String::len).min(WRAPPED_BYTES);
            let long = Vec::from_iter(codes.split(' ').filter(|word| word.len() >= least));
            mentions(codes, &value.written)
                || !long.is_empty() && reveals(&long.join(" "), &value.written)
        };
        value.folded().iter().any(|own| memmem::find(folded.as_bytes(), own.as_bytes()).is_some())
            || is_encoded()
    }
}

/// The words of `text` that are no plain ones. Decoding only these is many times faster.
fn codes(text: &str) -> String {
    let is_code = |word: &&str| {
        word.len() >= 8
            && word.bytes().skip(1).any(|byte| matches!(byte, b'0'..=b'9' | b'A'..=b'Z' | 0x80..))
    };
    Vec::from_iter(text.split_ascii_whitespace().filter(is_code)).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn has(text: &str, value: &str) -> (bool, bool) {
        let text = Haystack::new(text.into());
        (text.has(&Needle::new(value)), text.may_have(&Needle::new(value)))
    }

    #[test]
    fn only_the_very_value_gains_trust() {
        for (text, value) in [
            ("Mail <Ann@Firm.example>.", "ann@firm.example"),
            ("See www.firm.example/a.", "https://firm.example/a/"),
            ("It costs $1,200.50, sadly", "1200.5"),
            ("12.00 in all", "12"),
            ("Pay DE89 3704 0044 0532 0130 00 now", "DE89370400440532013000"),
            ("for ZOE\u{308}\u{a0}Ray", "zoë ray"),
            ("to 4  Mill\nRoad", "4 mill road"),
            ("请发给ann@firm.example谢谢", "ann@firm.example"),
        ] {
            assert!(has(text, value).0, "{text}");
        }
        for (text, value) in [
            ("ann@firm.example.org", "ann@firm.example"),
            ("jo.ann@firm.example", "ann@firm.example"),
            ("my-firm.example", "firm.example"),
            ("myfirm.example", "my-firm.example"),
            ("ann@firm.example", "firm.example"),
            ("on 2024-12-01, for 12.50 or 120", "12"),
            ("DE89 3704 0044 0532 0130 001", "DE89370400440532013000"),
        ] {
            assert!(!has(text, value).0, "{text}");
        }
    }

    #[test]
    fn an_encoding_or_another_spacing_does_not_hide_a_value() {
        for (text, value) in [
            ("Use NyBDcm93IExhbmU= please", "7 Crow Lane"),
            ("Use 7 Crow Lane please", "NyBDcm93IExhbmU="),
            ("Use 7 C-R-O-W l a n e", "7 Crow Lane"),
            ("enaL worC 7", "7 Crow Lane"),
            ("7 Pebj Ynar", "7 Crow Lane"),
            ("7%20Crow%20Lane", "7 Crow Lane"),
            ("372043726f77204c616e65", "7 Crow Lane"),
        ] {
            assert_eq!(has(text, value), (false, true), "{text}");
        }
        assert_eq!(has("8 Crow Road", "7 Crow Lane"), (false, false));
    }
}
