//! A template's tokens, and edits between them.

use std::ops::Range;

use minijinja::machinery::{Token, tokenize};

/// Words that bind less tightly than a comparison.
const KEYWORDS: [&str; 6] = ["and", "or", "not", "if", "else", "recursive"];

/// A part of the source, and what replaces it.
pub type Edit = (Range<usize>, String);

/// Each token, with its bytes in `source`.
pub fn tokens(
    source: &str,
    is_expression: bool,
) -> impl Iterator<Item = (Token<'_>, Range<usize>)> {
    let tokens = tokenize(source, is_expression, Default::default()).map_while(Result::ok);
    tokens.map(|(token, span)| (token, span.start_offset as usize..span.end_offset as usize))
}

/// Whether `token` ends a comparison, and so all that binds more tightly.
pub fn is_separator(token: &Token) -> bool {
    use Token::*;
    matches!(token, Ident(word) if KEYWORDS.contains(word))
        || matches!(
            token,
            Comma | Colon | Assign | TemplateData(_) | VariableStart | VariableEnd | BlockEnd
        )
}

pub fn comparison_operator(token: &Token) -> Option<&'static str> {
    Some(match token {
        Token::Eq => "==",
        Token::Ne => "!=",
        Token::Lt => "<",
        Token::Lte => "<=",
        Token::Gt => ">",
        Token::Gte => ">=",
        Token::Ident("in") => "in",
        _ => return None,
    })
}

/// The edits that make `span` the arguments of `function`.
pub fn call(function: &str, Range { start, end }: Range<usize>) -> [Edit; 2] {
    [(start..start, format!(" {function}(")), (end..end, ") ".into())]
}

/// `source` with `edits`. Those at one place are made in the order in which they are given.
pub fn apply(source: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|(span, _)| (span.start, span.end));
    let mut edited = String::new();
    let mut copied = 0;
    for (span, text) in edits {
        edited.extend([&source[copied..span.start], &text]);
        copied = span.end;
    }
    edited + &source[copied..]
}
