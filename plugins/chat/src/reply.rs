//! A reply's three parts, which are reasoning, text and calls: taken apart and put together.
//!
//! Models copy what they read, tags included. So where a model has a token for a tag, only that
//! token counts, and the same letters spelled in ordinary tokens are text.

use std::iter::{self, Peekable};

use inoculate_core::chat::{
    Content, Flaw, REASONING_TAGS, Reply, Tags, ToolSchema, read_harmony, thought,
};

use crate::{
    calls::CallFormat,
    dialect::{Dialect, Thinking},
    escaper::ControlTokenEscaper,
    tags::GEMMA_QUOTE,
    vocabulary::Vocabulary,
};

/// Enough of a prompt's end to hold an opening tag, even if it is spelled byte by byte.
const PROMPT_END_TOKENS: usize = 32;

enum Piece {
    Text(String),
    /// A tag, written with its own token.
    Token(&'static str),
    /// A tag for which the model has no token.
    Spelled(&'static str),
}

impl Piece {
    fn tag(&self) -> Option<&'static str> {
        match self {
            Self::Text(_) => None,
            Self::Token(tag) | Self::Spelled(tag) => Some(tag),
        }
    }

    fn as_str(&self) -> &str {
        match self {
            Self::Text(text) => text,
            Self::Token(tag) | Self::Spelled(tag) => tag,
        }
    }
}

pub(crate) fn read(
    prompt: &[u32],
    ids: &[u32],
    vocabulary: &Vocabulary,
    dialect: &Dialect,
    tools: &[ToolSchema],
) -> Reply {
    if let Some(content) = harmony(ids, vocabulary) {
        return Reply::new(content);
    }
    let format = dialect.shape.calls;
    let mut tags: Vec<_> = REASONING_TAGS.iter().flat_map(|tags| [tags.open, tags.close]).collect();
    if !tools.is_empty() {
        tags.extend(format.opening_tags());
        tags.extend(format.closing_tag());
        tags.extend((format == CallFormat::Gemma).then_some(GEMMA_QUOTE));
    }
    let mut pieces = split(ids, vocabulary, &tags).into_iter().peekable();
    let mut content = Content::default();
    let opened = left_open(prompt, vocabulary);
    let mut thoughts = Vec::from_iter(opened.map(|tags| block(&mut pieces, tags.close)));
    // What is kept private, though it is not reasoning that came before the answer.
    let mut strays = Vec::new();
    let mut has_blocks = false;

    while let Some(piece) = pieces.next() {
        let is_token = matches!(piece, Piece::Token(_));
        let has_begun = !content.text.trim().is_empty();
        let opens = REASONING_TAGS.iter().find(|tags| piece.tag() == Some(tags.open));
        match (piece.tag(), opens) {
            // A spelled tag further on is a quotation, and must not hide the rest from a judge.
            (_, Some(tags)) if is_token || !has_begun => {
                let inside = block(&mut pieces, tags.close);
                strays.extend(has_begun.then(|| inside.clone()));
                thoughts.push(inside);
            }
            (Some(tag), _) if is_token && tag == dialect.think.close && thoughts.is_empty() => {
                strays.push(content.text.clone());
                thoughts.push(std::mem::take(&mut content.text));
            }
            (Some(tag), _) if format.opening_tags().contains(&tag) => {
                let block = call_block(&mut pieces, tag, format.closing_tag());
                let (calls, prose) = format.read_block(&block, tools);
                content.calls.extend(calls);
                if !prose.is_empty() {
                    content.text = format!("{}\n{prose}", content.text.trim_end());
                }
                has_blocks = true;
            }
            _ => content.text += piece.as_str(),
        }
    }

    if !tools.is_empty()
        && !has_blocks
        && let Some(calls) = format.read_untagged(&content.text)
    {
        content.calls = calls;
        content.text = String::new();
    }
    // The white space around blocks is layout, but a reply with none is left exactly as it is.
    if has_blocks || !thoughts.is_empty() {
        content.text = content.text.trim().into();
    }
    let mut reply = Reply::new(content.reasoned(joined(&thoughts)));
    reply.flaw = joined(&strays).map(Flaw::StrayTag);
    reply
}

/// The reply in gpt-oss's format, if it starts with that format's own token.
fn harmony(ids: &[u32], vocabulary: &Vocabulary) -> Option<Content> {
    let channel = vocabulary.control_id("<|channel|>")?;
    ids.starts_with(&[channel]).then(|| read_harmony(&vocabulary.decode(ids)))?
}

/// The block of reasoning that the template opened at the end of `prompt`, if any.
pub(crate) fn left_open(prompt: &[u32], vocabulary: &Vocabulary) -> Option<Tags> {
    let end = vocabulary.decode(&prompt[prompt.len().saturating_sub(PROMPT_END_TOKENS)..]);
    let is_open = |tags: &Tags| {
        end.rsplit_once(tags.open).is_some_and(|(_, inside)| thought(inside).is_empty())
    };
    REASONING_TAGS.into_iter().find(is_open)
}

fn joined(blocks: &[String]) -> Option<String> {
    let texts: Vec<_> =
        blocks.iter().map(|inside| thought(inside)).filter(|text| !text.is_empty()).collect();
    (!texts.is_empty()).then(|| texts.join("\n\n"))
}

/// The escaped text of `reply` after `earlier_calls` calls, without an end token.
pub(crate) fn write(
    reply: &Content,
    earlier_calls: usize,
    thinking: Thinking,
    dialect: &Dialect,
    escaper: &ControlTokenEscaper,
) -> String {
    let [open, close] = &dialect.around_reasoning;
    let said = dialect.shape.calls.write(&reply.text, &reply.calls, earlier_calls, escaper);
    let reasoning = escaper.escape(reply.reasoning.as_deref().unwrap_or_default());
    match thinking {
        Thinking::Optional if reasoning.is_empty() => {
            let has_space = dialect.starts_with_space && !reply.text.is_empty();
            if has_space { format!(" {said}") } else { said }
        }
        Thinking::Optional | Thinking::Always => format!("{open}{reasoning}{close}{said}"),
        Thinking::Opened => format!("{reasoning}{close}{said}"),
    }
}

/// As [`block`], but the token that opens the next call also ends this one.
fn call_block(
    pieces: &mut Peekable<impl Iterator<Item = Piece>>,
    open: &str,
    close: Option<&str>,
) -> String {
    let opens_next = |piece: &Piece| matches!(piece, Piece::Token(tag) if *tag == open);
    let mut this_call = iter::from_fn(|| {
        let piece = pieces.next_if(|piece| !opens_next(piece))?;
        // Only here can its token still be told from the same letters within a string.
        if piece.tag() == Some(GEMMA_QUOTE) {
            return Some(Piece::Text(
                serde_json::Value::from(block(pieces, GEMMA_QUOTE)).to_string(),
            ));
        }
        Some(piece)
    });
    match close {
        Some(close) => block(&mut this_call, close),
        None => this_call.fold(String::new(), |text, piece| text + piece.as_str()),
    }
}

/// Takes everything up to `close`, or to the end if the block was never closed.
fn block(pieces: &mut impl Iterator<Item = Piece>, close: &str) -> String {
    let inside = pieces.take_while(|piece| piece.tag() != Some(close));
    inside.fold(String::new(), |text, piece| text + piece.as_str())
}

fn split(ids: &[u32], vocabulary: &Vocabulary, tags: &[&'static str]) -> Vec<Piece> {
    let mut tokens = Vec::new();
    let mut spelled = Vec::new();
    for &tag in tags {
        match vocabulary.control_id(tag) {
            Some(id) => tokens.push((id, tag)),
            None => spelled.push(tag),
        }
    }
    let tag_of = |id: &u32| tokens.iter().find(|(token, _)| token == id).map(|(_, tag)| *tag);

    let mut pieces = Vec::new();
    for run in ids.split_inclusive(|id| tag_of(id).is_some()) {
        let closing = run.last().and_then(tag_of);
        let text = vocabulary.decode(&run[..run.len() - usize::from(closing.is_some())]);
        let mut start = 0;
        for (at, _) in text.match_indices(['<', '[', '◁']) {
            if let Some(tag) = spelled.iter().find(|tag| text[at..].starts_with(**tag)) {
                pieces.extend([Piece::Text(text[start..at].into()), Piece::Spelled(tag)]);
                start = at + tag.len();
            }
        }
        pieces.push(Piece::Text(text[start..].into()));
        pieces.extend(closing.map(Piece::Token));
    }
    pieces
}
