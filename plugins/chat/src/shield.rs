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
/// Followed by `0`, stands for a `BREAK` that the text itself holds; by `1`, for a `QUOTE`.
pub(crate) const QUOTE: char = '\u{fdd1}';

/// Knows how one model's control tokens begin.
#[derive(Default)]
pub(crate) struct Shield {
    /// The first character of each token, such as `<`.
    openers: Vec<char>,
    /// The first word of each token, such as `im_end`.
    words: HashSet<String>,
}

impl Shield {
    pub fn new<'a>(control_tokens: impl Iterator<Item = &'a str>) -> Self {
        let mut shield = Self::default();
        for token in control_tokens {
            shield.openers.extend(token.chars().next());
            shield.words.extend(first_word(token).map(|(_, word)| word.to_owned()));
        }
        shield.openers.sort_unstable();
        shield.openers.dedup();
        shield
    }

    pub fn text(&self, text: &str) -> String {
        // A template may write `<` and then our text, as some do with the names of arguments.
        let risky_word = first_word(text).filter(|(_, word)| self.words.contains(*word));
        let mut shielded = String::with_capacity(text.len());
        for (at, character) in text.char_indices() {
            match character {
                BREAK => shielded.extend([QUOTE, '0']),
                QUOTE => shielded.extend([QUOTE, '1']),
                _ => shielded.push(character),
            }
            if self.openers.contains(&character) || risky_word.is_some_and(|(start, _)| at == start)
            {
                shielded.push(BREAK);
            }
        }
        shielded
    }

    pub fn value(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.text(text).into(),
            Value::Array(items) => items.iter().map(|item| self.value(item)).collect(),
            Value::Object(fields) => self.object(fields),
            _ => value.clone(),
        }
    }

    pub fn object(&self, fields: &Map<String, Value>) -> Value {
        fields.iter().map(|(name, value)| (self.text(name), self.value(value))).collect()
    }
}

/// Undoes [`Shield::text`].
pub(crate) fn restore(shielded: &str) -> String {
    let mut text = String::with_capacity(shielded.len());
    let mut characters = shielded.chars();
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
