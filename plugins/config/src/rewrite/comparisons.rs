//! Turns each comparison into a call of our own function: `a < b` becomes `_compare(a, '<', b)`.

use std::ops::Range;

use minijinja::machinery::Token;

use super::tokens::{Edit, apply, call, comparison_operator, is_separator, tokens};
use crate::comparison::{FUNCTION, may_be_read};

/// A run of tokens between two separators, inside one pair of brackets.
#[derive(Default)]
struct Clause {
    span: Option<Range<usize>>,
    operators: Vec<(Range<usize>, &'static str)>,
    /// The tokens of the operand that is being read, and whether the last is a text of words.
    operand: (usize, bool),
    /// Whether a whole operand is such a text, which MiniJinja compares rightly, and faster.
    has_words: bool,
}

impl Clause {
    fn add(&mut self, span: &Range<usize>, is_words: bool) {
        self.span.get_or_insert(span.clone()).end = span.end;
        self.operand = (self.operand.0 + 1, is_words);
    }

    fn end_operand(&mut self) {
        self.has_words |= std::mem::take(&mut self.operand) == (1, true);
    }

    fn add_operator(&mut self, span: Range<usize>, operator: &'static str) {
        self.end_operand();
        self.operators.push((span, operator));
    }

    fn finish(mut self, edits: &mut Vec<Edit>) {
        self.end_operand();
        let is_needed = self.operators.len() > usize::from(self.has_words);
        if is_needed && let Some(span) = self.span {
            edits.extend(call(FUNCTION, span));
            let operators = self.operators.into_iter();
            edits.extend(operators.map(|(span, operator)| (span, format!(", '{operator}', "))));
        }
    }
}

/// `source` with its comparisons as calls.
pub fn as_calls(source: &str, is_expression: bool) -> String {
    let mut tokens = tokens(source, is_expression).peekable();
    let mut clause = Clause::default();
    let mut outer = Vec::new();
    let mut edits = Vec::new();
    // After `.` or `is`, a word is a name. After `for`, the next `in` belongs to the loop.
    let mut expects_name = false;
    let mut in_loop_head = false;
    while let Some((token, span)) = tokens.next() {
        let is_name = std::mem::take(&mut expects_name);
        match token {
            Token::Ident(word) if is_name => {
                expects_name = word == "not";
                clause.add(&span, false);
            }
            Token::Dot | Token::Ident("is") => {
                expects_name = true;
                clause.add(&span, false);
            }
            Token::BlockStart => {
                in_loop_head = matches!(tokens.next(), Some((Token::Ident("for"), _)));
            }
            Token::Ident("in") if std::mem::take(&mut in_loop_head) => clause = Clause::default(),
            Token::Ident("not") if matches!(tokens.peek(), Some((Token::Ident("in"), _))) => {
                clause.add_operator(
                    span.start..tokens.next().map_or(span.end, |(_, next)| next.end),
                    "not in",
                );
            }
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => {
                clause.add(&span, false);
                outer.push(std::mem::take(&mut clause));
            }
            Token::ParenClose | Token::BracketClose | Token::BraceClose => {
                std::mem::replace(&mut clause, outer.pop().unwrap_or_default()).finish(&mut edits);
                clause.add(&span, false);
            }
            Token::Str(text) => clause.add(&span, !may_be_read(text)),
            token if is_separator(&token) => std::mem::take(&mut clause).finish(&mut edits),
            token => match comparison_operator(&token) {
                Some(operator) => clause.add_operator(span, operator),
                None => clause.add(&span, false),
            },
        }
    }
    clause.finish(&mut edits);
    apply(source, edits)
}
