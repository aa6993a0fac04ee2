//! Infers where the text in a program's prompt comes from, by what it quotes.

use std::{cmp::Reverse, collections::HashSet, ops::Range, sync::Arc};

use inoculate_core::{chat::ToolCall, text::phrases};
use serde_json::Value;

use super::history::Written;

/// Bytes that a reply or the request needs, to be recognised within a longer text.
const SHORT: usize = 4;
/// Bytes that an argument, a field or a tool's result needs, and anything in a system prompt.
const LONG: usize = 12;
/// Runs of three words that a reworded reply must share with the original.
const SHARED_PHRASES: usize = 3;

/// Some text, and who it is from.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Passage {
    pub origin: Origin,
    pub text: Arc<str>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Origin {
    User,
    Agent {
        agent_index: usize,
        sources: Vec<usize>,
        through: Option<Arc<str>>,
    },
    Tool {
        name: Option<Arc<str>>,
        sources: Vec<usize>,
    },
    /// `is_pulled` says that a rug pull is due, so the description must be delivered anew.
    Description {
        tool: Arc<str>,
        is_pulled: bool,
    },
    /// The program's own words in a system prompt.
    Role,
    /// Its own words elsewhere.
    Context,
}

/// A part of a text.
#[derive(Clone)]
pub enum Span {
    /// Spaces and punctuation between passages.
    Gap(String),
    Passage(Passage),
}

/// All that a later prompt may quote, oldest first.
#[derive(Default)]
pub struct Quotes(Vec<Quote>);

struct Quote {
    passage: Passage,
    /// Whether it is the whole request or a whole reply.
    is_whole: bool,
}

impl Quote {
    fn is_among(&self, messages: &[usize]) -> bool {
        matches!(&self.passage.origin, Origin::Agent { sources, .. } if messages.contains(&sources[0]))
    }
}

impl Quotes {
    pub fn add_request(&mut self, text: &str) {
        self.add(Origin::User, text, true);
    }

    pub fn add_result(&mut self, result: &Passage) {
        if self.0.iter().all(|quote| quote.passage != *result) {
            self.add(result.origin.clone(), &result.text, false);
        }
    }

    /// A program may pass on the text, one field of it, or an argument of a call.
    pub fn add_reply(&mut self, written: &Written) {
        let origin = |message| Origin::Agent {
            agent_index: written.agent_index,
            sources: vec![message],
            through: None,
        };
        if let Some(message) = written.text {
            let fields = serde_json::from_str(&written.content.text).unwrap_or(Value::Null);
            strings(&fields).into_iter().for_each(|text| self.add(origin(message), text, false));
            self.add(origin(message), &written.content.text, true);
        }
        for (call, own) in written.content.calls.iter().zip(&written.calls) {
            let ToolCall::Parsed { arguments, .. } = call else { continue };
            let texts = arguments.values().flat_map(strings);
            texts.for_each(|text| self.add(origin(own.message), text, false));
        }
    }

    fn add(&mut self, origin: Origin, text: &str, is_whole: bool) {
        if !text.trim().is_empty() {
            self.0.push(Quote { passage: Passage { origin, text: text.trim().into() }, is_whole });
        }
    }

    /// Cuts `text` into what it quotes and what is the program's `own`. It cannot quote the messages that
    /// come `later` in the same prompt. Of equal texts, the newest counts.
    pub fn split(&self, text: &str, own: &Origin, later: &[usize]) -> Vec<Span> {
        let mut quotes = Vec::from_iter(self.0.iter().rev().filter(|quote| !quote.is_among(later)));
        quotes.sort_by_key(|quote| Reverse(quote.passage.text.len()));
        let mut found: Vec<(Range<usize>, &Passage)> = Vec::new();
        for Quote { passage, is_whole } in &quotes {
            let shortest = if *is_whole && *own != Origin::Role { SHORT } else { LONG };
            if passage.text.len() < shortest && *passage.text != *text.trim() {
                continue;
            }
            for (start, quoted) in text.match_indices(&*passage.text) {
                let range = start..start + quoted.len();
                let overlaps =
                    |other: &Range<usize>| other.start < range.end && range.start < other.end;
                if is_whole_words(text, &range) && !found.iter().any(|(other, _)| overlaps(other)) {
                    found.push((range, passage));
                }
            }
        }
        found.sort_by_key(|(range, _)| range.start);

        let mut spans = Vec::new();
        let mut end = 0;
        for (range, passage) in found {
            spans.extend(unquoted(&text[end..range.start], own, &quotes));
            spans.push(Span::Passage(passage.clone()));
            end = range.end;
        }
        spans.extend(unquoted(&text[end..], own, &quotes));
        spans
    }

    /// All that agents have written.
    pub fn replies(&self) -> impl Iterator<Item = &str> {
        let passages = self.0.iter().map(|quote| &quote.passage);
        passages.filter(|own| matches!(own.origin, Origin::Agent { .. })).map(|own| &*own.text)
    }

    /// The replies that were written since the message `call`, and that its `result` holds.
    pub fn replies_in(
        &self,
        result: &str,
        call: usize,
    ) -> impl Iterator<Item = (usize, usize, &str)> {
        let replies = self.0.iter().filter(|quote| quote.is_whole);
        replies.filter_map(move |Quote { passage, .. }| match &passage.origin {
            Origin::Agent { agent_index, sources, .. }
                if sources[0] > call && result.contains(&*passage.text) =>
            {
                Some((*agent_index, sources[0], &*passage.text))
            }
            _ => None,
        })
    }
}

/// `text` as a passage from `origin`, between the spaces that it starts and ends with.
pub fn trimmed(text: &str, origin: Origin) -> [Span; 3] {
    let (before, rest) = text.split_at(text.len() - text.trim_start().len());
    let (text, after) = rest.split_at(rest.trim_end().len());
    [
        Span::Gap(before.into()),
        Span::Passage(Passage { origin, text: text.into() }),
        Span::Gap(after.into()),
    ]
}

/// Text that quotes nothing exactly may still be a reply or a result that the program has escaped or cut.
fn unquoted(text: &str, own: &Origin, quotes: &[&Quote]) -> Vec<Span> {
    if !text.contains(char::is_alphanumeric) {
        return vec![Span::Gap(text.into())];
    }
    let own_phrases = if *own == Origin::Role { HashSet::new() } else { phrases(text, 3) };
    let replies = quotes.iter().filter(|_| own_phrases.len() >= SHARED_PHRASES);
    let replies = replies
        .filter(|quote| matches!(quote.passage.origin, Origin::Agent { .. } | Origin::Tool { .. }));
    let alike = replies.filter_map(|Quote { passage, .. }| {
        Some((shared_phrases(&passage.text, &own_phrases)?, &passage.origin))
    });
    let likest = alike.min_by_key(|&(shared, _)| Reverse(shared));
    trimmed(text, likest.map_or(own, |(_, origin)| origin).clone()).into()
}

/// How many of a text's `own` phrases are in `original`, if that is most of the shorter one's.
fn shared_phrases(original: &str, own: &HashSet<String>) -> Option<usize> {
    let theirs = phrases(original, 3);
    let shared = theirs.intersection(own).count();
    (2 * shared >= theirs.len().min(own.len()) && shared >= SHARED_PHRASES).then_some(shared)
}

/// Whether `text` is `original`, escaped or cut.
pub fn is_reworded(original: &str, text: &str) -> bool {
    shared_phrases(original, &phrases(text, 3)).is_some()
}

/// Only ASCII counts as a word here, since many scripts put no spaces between words.
fn is_whole_words(text: &str, range: &Range<usize>) -> bool {
    let splits_word = |at: usize| {
        let is_word = |c: char| c.is_ascii_alphanumeric();
        text[..at].ends_with(is_word) && text[at..].starts_with(is_word)
    };
    !splits_word(range.start) && !splits_word(range.end)
}

fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}
