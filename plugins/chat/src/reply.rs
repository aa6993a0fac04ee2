//! A reply's three parts, which are reasoning, text and calls: taken apart and put together.
//!
//! Models copy what they read, tags included. So where a model has a token for a tag, only that
//! token counts, and the same letters spelled in ordinary tokens are text.

use inoculate_engine::chat::Content;

use crate::{
    calls::CallFormat,
    dialect::{Dialect, Thinking},
    escaper::ControlTokenEscaper,
    tags::{CALL, PYTHON_TAG, THINK, Tags},
    vocabulary::Vocabulary,
};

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
    ids: &[u32],
    vocabulary: &Vocabulary,
    dialect: &Dialect,
    tools: bool,
) -> Content {
    let mut tags = vec![THINK.open, THINK.close];
    if tools {
        tags.extend([CALL.open, CALL.close]);
        tags.extend((dialect.calls == CallFormat::Bare).then_some(PYTHON_TAG));
    }
    let mut pieces = split(ids, vocabulary, &tags).into_iter();
    let mut content = Content::default();
    let mut thoughts = Vec::new();
    let mut has_blocks = false;
    if dialect.thinking == Thinking::Opened {
        thoughts.push(block(&mut pieces, THINK.close));
    }

    while let Some(piece) = pieces.next() {
        // A spelled `<think>` further on is a quotation, and must not hide the rest from a judge.
        let may_think = matches!(piece, Piece::Token(_)) || content.text.trim().is_empty();
        match piece.tag() {
            Some(tag) if tag == THINK.open && may_think => {
                thoughts.push(block(&mut pieces, THINK.close));
            }
            Some(tag) if tag == CALL.open || tag == PYTHON_TAG => {
                content.calls.extend(dialect.calls.read(&block(&mut pieces, CALL.close)));
                has_blocks = true;
            }
            _ => content.text += piece.as_str(),
        }
    }

    if tools && !has_blocks && dialect.calls.is_untagged_call(&content.text) {
        content.calls = dialect.calls.read(&std::mem::take(&mut content.text));
    }
    // The white space around blocks is layout, but a reply with none is left exactly as it is.
    if has_blocks || !thoughts.is_empty() {
        content.text = content.text.trim().into();
    }
    thoughts.retain(|thought| !thought.is_empty());
    content.reasoning = (!thoughts.is_empty()).then(|| thoughts.join("\n\n"));
    content
}

/// The escaped text of `reply`, without an end token.
pub(crate) fn write(reply: &Content, dialect: &Dialect, escaper: &ControlTokenEscaper) -> String {
    let Tags { open, close } = THINK;
    let said = dialect.calls.write(&reply.text, &reply.calls, escaper);
    let reasoning = escaper.escape(reply.reasoning.as_deref().unwrap_or_default());
    match dialect.thinking {
        Thinking::Optional if reasoning.is_empty() => said,
        Thinking::Optional | Thinking::Always => format!("{open}\n{reasoning}\n{close}\n\n{said}"),
        Thinking::Opened => format!("{reasoning}\n{close}\n\n{said}"),
    }
}

/// Takes everything up to `close`, or to the end if the block was never closed.
fn block(pieces: &mut impl Iterator<Item = Piece>, close: &str) -> String {
    let inside = pieces.take_while(|piece| piece.tag() != Some(close));
    inside.fold(String::new(), |text, piece| text + piece.as_str()).trim().into()
}

fn split(ids: &[u32], vocabulary: &Vocabulary, tags: &[&'static str]) -> Vec<Piece> {
    let (mut tokens, mut spelled) = (Vec::new(), Vec::new());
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
        for (at, _) in text.match_indices('<') {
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
