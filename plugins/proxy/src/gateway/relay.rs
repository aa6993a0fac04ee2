//! Passes a stream's text on as it comes, and holds all from its first call on.

use hyper::body::Bytes;
use inoculate_core::wire::{self, Api};
use inoculate_rules::link_spans;
use serde_json::Value;

/// Markup so far back can still make a word a link.
const LOOK_BACK: usize = 64;
/// A longer word is no host's name, and is not searched again and again.
const WORD_BYTES: usize = 1024;

/// One reply's events, as the provider wrote them.
pub struct Relay {
    api: Api,
    /// All that has come.
    bytes: Vec<u8>,
    /// Where the whole events in it end, and where those that were shown do.
    parsed: usize,
    shown: usize,
    text: String,
    /// Up to here, the links in the text are whole and allowed.
    checked: usize,
    is_holding: bool,
}

/// The JSON of each event in `bytes`.
fn parse(bytes: &[u8]) -> impl Iterator<Item = Option<Value>> {
    let data = bytes.split(|byte| *byte == b'\n').filter_map(|line| line.strip_prefix(b"data:"));
    data.map(|json| serde_json::from_slice(json).ok())
}

impl Relay {
    /// If it `is_holding` from the start, it shows nothing.
    pub fn new(api: Api, is_holding: bool) -> Self {
        Self {
            api,
            bytes: Vec::new(),
            parsed: 0,
            shown: 0,
            text: String::new(),
            checked: 0,
            is_holding,
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    /// Takes a `chunk`, and gives what may be shown now.
    pub fn push(&mut self, chunk: &[u8], allows_link: impl Fn(&str) -> bool) -> Bytes {
        let first = self.shown;
        let mut at = self.bytes.len();
        self.bytes.extend_from_slice(chunk);
        while !self.is_holding
            && let Some(length) = self.bytes[at..].iter().position(|byte| *byte == b'\n')
        {
            at += length + 1;
            let event = &self.bytes[self.parsed..at];
            if !event.ends_with(b"\n\n") && !event.ends_with(b"\n\r\n") {
                continue;
            }
            let text: Option<String> =
                parse(event).map(|event| wire::streamed_text(self.api, &event?)).collect();
            self.parsed = at;
            self.is_holding = text.is_none();
            if text.is_some_and(|text| self.add(&text, &allows_link)) {
                self.shown = at;
            }
        }
        Bytes::copy_from_slice(&self.bytes[first..self.shown])
    }

    /// Whether the text can be shown with `more` at its end. A link cannot until it is whole.
    fn add(&mut self, more: &str, allows_link: impl Fn(&str) -> bool) -> bool {
        self.text += more;
        let start = self.text.floor_char_boundary(self.checked.saturating_sub(LOOK_BACK));
        let tail = &self.text[start..];
        let last_word = tail.rfind(|c: char| c.is_ascii_whitespace()).map_or(0, |at| at + 1);
        let mut is_open = false;
        for span in link_spans(tail).filter(|span| start + span.end > self.checked) {
            is_open |= span.end > last_word;
            self.is_holding |= span.end <= last_word && !allows_link(&tail[span]);
        }
        let is_long = tail.len() - last_word > WORD_BYTES;
        self.is_holding |= is_open && is_long;
        self.checked = self.checked.max(if is_long {
            self.text.len() - WORD_BYTES / 2
        } else {
            start + last_word
        });
        !is_open && !self.is_holding
    }

    pub fn shown(&self) -> Vec<Value> {
        parse(&self.bytes[..self.shown]).flatten().collect()
    }

    /// What has not been shown, unless a part of it cannot be read. A client might read that as a call.
    pub fn held(&self) -> Option<Bytes> {
        let held = &self.bytes[self.shown..];
        let is_read = |line: &[u8]| match line.trim_ascii_end().strip_prefix(b"data:") {
            Some(data) => {
                data.trim_ascii() == b"[DONE]"
                    || serde_json::from_slice::<serde::de::IgnoredAny>(data).is_ok()
            }
            None => !line.trim_ascii_end().contains(&b'\r'),
        };
        held.split(|byte| *byte == b'\n').all(is_read).then(|| Bytes::copy_from_slice(held))
    }

    pub fn reply(&self) -> Value {
        wire::join_stream(self.api, parse(&self.bytes).flatten().collect())
    }
}
