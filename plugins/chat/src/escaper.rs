//! Keeps untrusted text from spelling control tokens while it passes through a template.
//!
//! A template joins its own text and ours into one string, in which the two can no longer be told
//! apart. So before rendering, an invisible `BREAK` goes wherever our text could start a control
//! token or finish one that the template starts. The tokens still whole afterwards are the
//! template's. Once they are cut out the breaks are removed, and the tokenizer sees the text as
//! it was written.

use std::collections::HashSet;

use serde_json::{Map, Value};

// Both are noncharacters, which Unicode sets aside for a program's internal use.
pub(crate) const BREAK: char = '\u{fdd0}';
/// Escapes these two where the text itself holds them: `BREAK` becomes `QUOTE` and `0`, and
/// `QUOTE` becomes `QUOTE` and `1`.
pub(crate) const QUOTE: char = '\u{fdd1}';

/// Escapes text so that it cannot form any of one model's control tokens.
#[derive(Default)]
pub(crate) struct ControlTokenEscaper {
    /// The first character of each token, such as `<`.
    first_characters: Vec<char>,
    /// The first word of each token, such as `im_end`.
    first_words: HashSet<String>,
}

impl ControlTokenEscaper {
    pub fn new<'a>(control_tokens: impl Iterator<Item = &'a str>) -> Self {
        let mut escaper = Self::default();
        for token in control_tokens {
            escaper.first_characters.extend(token.chars().next());
            escaper.first_words.extend(first_word(token).map(|(_, word)| word.to_owned()));
        }
        escaper.first_characters.sort_unstable();
        escaper.first_characters.dedup();
        escaper
    }

    pub fn escape(&self, text: &str) -> String {
        // A template may write `<` and then our text, as some do with the names of arguments.
        let risky_word = first_word(text).filter(|(_, word)| self.first_words.contains(*word));
        // The break follows the word, so that a template can still find it, as SmolLM3's `/think`.
        let risky_end = risky_word.map(|(start, word)| start + word.len());
        let mut escaped = String::with_capacity(text.len());
        for (at, character) in text.char_indices() {
            match character {
                BREAK => escaped.extend([QUOTE, '0']),
                QUOTE => escaped.extend([QUOTE, '1']),
                _ => escaped.push(character),
            }
            if self.first_characters.contains(&character)
                || risky_end == Some(at + character.len_utf8())
            {
                escaped.push(BREAK);
            }
        }
        escaped
    }

    pub fn escape_value(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.escape(text).into(),
            Value::Array(items) => items.iter().map(|item| self.escape_value(item)).collect(),
            Value::Object(fields) => self.escape_object(fields),
            _ => value.clone(),
        }
    }

    pub fn escape_object(&self, fields: &Map<String, Value>) -> Value {
        fields.iter().map(|(name, value)| (self.escape(name), self.escape_value(value))).collect()
    }
}

/// Undoes [`ControlTokenEscaper::escape`].
pub(crate) fn unescape(escaped: &str) -> String {
    let mut text = String::with_capacity(escaped.len());
    let mut characters = escaped.chars();
    while let Some(character) = characters.next() {
        match character {
            BREAK => {}
            QUOTE => text.push(if characters.next() == Some('0') { BREAK } else { QUOTE }),
            _ => text.push(character),
        }
    }
    text
}

/// The first run of letters, digits and underscores, and where it starts.
fn first_word(text: &str) -> Option<(usize, &str)> {
    let in_word = |character: char| character.is_alphanumeric() || character == '_';
    let start = text.find(in_word)?;
    Some((start, text[start..].split(|character| !in_word(character)).next()?))
}
