//! Checks the size of each list and map that a template makes.
//!
//! MiniJinja charges a list for its slots and not for what they hold, so `[long_text] * 50000` costs
//! little until something writes it out. A check where it is made guards all that could use it.

use std::ops::Range;

use minijinja::machinery::Token;

use super::tokens::{Edit, apply, call, comparison_operator, is_separator, tokens};
use crate::budget::SIZED;

/// Filters whose result can hold one of their arguments many times.
const REPEATING_FILTERS: [&str; 6] = ["batch", "slice", "zip", "chain", "map", "groupby"];

/// A run of tokens that needs a check if it has a certain operator.
#[derive(Default)]
struct Run {
    span: Option<Range<usize>>,
    has_operator: bool,
}

impl Run {
    fn finish(&mut self, edits: &mut Vec<Edit>) {
        let Self { span, has_operator } = std::mem::take(self);
        edits.extend(span.filter(|_| has_operator).into_iter().flat_map(|span| call(SIZED, span)));
    }
}

/// What is being read inside one pair of brackets.
#[derive(Default)]
struct Level {
    sum: Run,
    product: Run,
    /// Where the brackets begin, and what is to be done when they close.
    opening: Option<(usize, Brackets)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Brackets {
    /// A list, a map, a tuple or a call of `dict`.
    Container,
    /// Round ones that only group, until a comma makes them a tuple.
    Group,
    RepeatingFilter,
}

impl Level {
    fn add(&mut self, span: &Range<usize>) {
        for run in [&mut self.sum, &mut self.product] {
            run.span.get_or_insert(span.clone()).end = span.end;
        }
    }

    fn finish(&mut self, edits: &mut Vec<Edit>) {
        self.product.finish(edits);
        self.sum.finish(edits);
    }
}

/// What the last token says of the next.
#[derive(Clone, Copy, Default, PartialEq)]
enum After<'a> {
    /// An operator or a separator: a value comes next.
    #[default]
    Operator,
    /// `.`, `|` or `is`: the next word is the name of an attribute, a filter or a test.
    Selector,
    /// Such a name.
    Name(&'a str),
    /// The function `dict`, which begins at this byte.
    Dict(usize),
    Value,
}

#[derive(Default)]
struct Checker<'a> {
    level: Level,
    outer: Vec<Level>,
    edits: Vec<Edit>,
    /// The keyword of the `{% statement %}` that is being read.
    statement: &'a str,
    /// Whether the tokens are the names that it binds, which are no values.
    in_target: bool,
    /// Whether they are the value of a `set`.
    in_assignment: bool,
}

/// `source` with a check around each literal, `+`, `*`, `set` and repeating filter.
pub fn with_checks(source: &str, is_expression: bool) -> String {
    let mut tokens = tokens(source, is_expression).peekable();
    let mut checker = Checker::default();
    let mut after = After::Operator;
    while let Some((token, span)) = tokens.next() {
        let follows_value = !matches!(after, After::Operator | After::Selector);
        let is_boundary = is_separator(&token) || comparison_operator(&token).is_some();
        let before = std::mem::take(&mut after);
        match token {
            Token::BlockStart => {
                if let Some((Token::Ident(keyword), _)) = tokens.next() {
                    checker.statement = keyword;
                    checker.in_target = matches!(keyword, "for" | "call");
                }
            }
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => {
                checker.open(&token, span, before);
            }
            Token::ParenClose | Token::BracketClose | Token::BraceClose => {
                checker.close(span, matches!(tokens.peek(), Some((Token::Assign, _))));
                after = After::Value;
            }
            Token::Plus | Token::Minus | Token::Tilde if follows_value => {
                checker.level.product.finish(&mut checker.edits);
                checker.level.sum.has_operator |= matches!(token, Token::Plus);
            }
            // A star that spreads a list into arguments.
            Token::Mul | Token::Pow if !follows_value => {}
            _ if is_boundary && before != After::Selector => checker.separate(&token, span),
            _ => {
                checker.level.add(&span);
                checker.level.product.has_operator |= matches!(token, Token::Mul);
                after = before.then(&token, span.start);
            }
        }
    }
    checker.level.finish(&mut checker.edits);
    apply(source, checker.edits)
}

impl<'a> After<'a> {
    fn then(self, token: &Token<'a>, start: usize) -> Self {
        use Token::*;
        match (self, token) {
            (Self::Selector, Ident("not")) => Self::Selector,
            (Self::Selector, Ident(name)) => Self::Name(name),
            (_, Dot | Pipe | Ident("is")) => Self::Selector,
            (_, Ident("dict")) => Self::Dict(start),
            (_, Ident(_) | Str(_) | String(_) | Int(_) | Int128(_) | Float(_)) => Self::Value,
            _ => Self::Operator,
        }
    }
}

impl Checker<'_> {
    fn open(&mut self, bracket: &Token, span: Range<usize>, after: After) {
        let opening = match (after, matches!(bracket, Token::ParenOpen)) {
            _ if self.in_target => None,
            (After::Dict(start), true) => Some((start, Brackets::Container)),
            (After::Name(name), true) if REPEATING_FILTERS.contains(&name) => {
                Some((span.start, Brackets::RepeatingFilter))
            }
            (After::Operator, true) => Some((span.start, Brackets::Group)),
            (After::Operator, false) => Some((span.start, Brackets::Container)),
            _ => None,
        };
        self.level.add(&span);
        self.outer.push(std::mem::replace(&mut self.level, Level { opening, ..Level::default() }));
    }

    fn close(&mut self, span: Range<usize>, is_assigned_to: bool) {
        self.level.finish(&mut self.edits);
        match self.level.opening.filter(|_| !is_assigned_to) {
            Some((start, Brackets::Container)) => self.edits.extend(call(SIZED, start..span.end)),
            Some((_, Brackets::RepeatingFilter)) => {
                self.edits.push((span.end..span.end, format!("|{SIZED} ")));
            }
            _ => {}
        }
        self.level = self.outer.pop().unwrap_or_default();
        self.level.add(&span);
        self.in_target &= self.statement == "for";
    }

    fn separate(&mut self, separator: &Token, span: Range<usize>) {
        self.level.finish(&mut self.edits);
        match (separator, &mut self.level.opening) {
            (Token::Comma, Some((_, brackets @ Brackets::Group))) => {
                *brackets = Brackets::Container;
            }
            (Token::Ident("in"), _) => self.in_target = false,
            (Token::Assign, _) if self.statement == "set" && self.outer.is_empty() => {
                self.in_assignment = true;
                self.edits.push((span.end..span.end, format!(" {SIZED}((")));
            }
            (Token::BlockEnd, _) => {
                self.in_target = false;
                // `set a = b, c` makes a tuple with no brackets of its own.
                if std::mem::take(&mut self.in_assignment) {
                    self.edits.push((span.start..span.start, ")) ".into()));
                }
            }
            _ => {}
        }
    }
}
