//! Reads RON text into a [`Node`]. The `ron` crate reads the strings and numbers.

use std::sync::Arc;

use inoculate_core::{Place, Problem, Source, limits};

use crate::node::{Compound, Entries, Node, Shape};

impl Node {
    /// Parses the one value that `source` holds.
    pub fn parse(source: &Arc<Source>) -> Result<Node, Problem> {
        let mut parser = Parser { source, at: 0, depth: 0 };
        parser.skip_extensions()?;
        let node = parser.value()?;
        parser.skip_space()?;
        if parser.rest().is_empty() { Ok(node) } else { Err(parser.expected("the end")) }
    }
}

struct Parser<'a> {
    source: &'a Arc<Source>,
    at: usize,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn value(&mut self) -> Result<Node, Problem> {
        self.skip_space()?;
        let place = self.place();
        let rest = self.rest();
        let raw_string = rest.strip_prefix('r').map(|rest| rest.trim_start_matches('#'));
        let shape = match rest.chars().next() {
            Some('[') => self.list()?,
            Some('{') => self.map()?,
            Some('(') => self.compound(None)?,
            Some('"') => self.string()?,
            Some('r') if raw_string.is_some_and(|rest| rest.starts_with('"')) => {
                self.raw_string()?
            }
            Some('0'..='9' | '+' | '-' | '.') => self.number()?,
            _ => match self.word() {
                "" => return Err(self.expected("a value")),
                "true" => Shape::Bool(true),
                "false" => Shape::Bool(false),
                name => self.compound(Some(name.to_owned()))?,
            },
        };
        Ok(Node { place, shape })
    }

    fn list(&mut self) -> Result<Shape, Problem> {
        let mut items = Vec::new();
        self.separated("]", |parser| parser.value().map(|item| items.push(item)))?;
        Ok(Shape::List(items))
    }

    fn map(&mut self) -> Result<Shape, Problem> {
        let mut entries = Entries::new();
        self.separated("}", |parser| {
            let key = parser.value()?;
            let unquoted = || Problem::bad_input("a key needs double quotes").at(&key.place);
            let name = key.text().ok_or_else(unquoted)?;
            if !parser.eat(":")? {
                return Err(parser.expected("`:`"));
            }
            parser.entry(&mut entries, name, key.place.clone())
        })?;
        Ok(Shape::Map(entries))
    }

    fn compound(&mut self, name: Option<String>) -> Result<Shape, Problem> {
        let mut compound = Compound { name, ..Compound::default() };
        self.skip_space()?;
        if self.rest().starts_with('(') {
            self.separated(")", |parser| {
                let start = parser.at;
                let place = parser.place();
                let key = parser.word();
                if !key.is_empty() && parser.eat(":")? {
                    return parser.entry(&mut compound.named, key, place);
                }
                parser.at = start;
                if !compound.named.is_empty() {
                    return Err(parser.expected("`name: value`"));
                }
                parser.value().map(|item| compound.positional.push(item))
            })?;
        }
        Ok(Shape::Compound(compound))
    }

    fn entry(&mut self, entries: &mut Entries, key: &str, place: Place) -> Result<(), Problem> {
        if entries.contains_key(key) {
            return Err(Problem::bad_input(format!("`{key}` is given twice")).at(&place));
        }
        entries.insert(key.to_owned(), (place, self.value()?));
        Ok(())
    }

    /// Steps over an opening bracket, then reads items with commas between them up to `close`.
    fn separated(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let opening = self.place();
        if self.depth == limits::NESTING {
            let message = format!("nesting is over the limit of {} levels", limits::NESTING);
            return Err(Problem::bad_input(message).at(&opening));
        }
        self.depth += 1;
        self.at += 1;
        let mut separated = true;
        while !self.eat(close)? {
            if self.rest().is_empty() {
                return Err(Problem::bad_input(format!("no `{close}` closes this")).at(&opening));
            } else if !separated {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
            item(self)?;
            separated = self.eat(",")?;
        }
        self.depth -= 1;
        Ok(())
    }

    fn string(&mut self) -> Result<Shape, Problem> {
        let mut escaped = true;
        let closing = self.rest().find(|c| {
            let closes = c == '"' && !escaped;
            escaped = c == '\\' && !escaped;
            closes
        });
        self.text(closing.map(|at| at + 1))
    }

    fn raw_string(&mut self) -> Result<Shape, Problem> {
        let (prefix, body) = self.rest().split_once('"').unwrap_or_default();
        let closing = prefix.replace('r', "\"");
        self.text(body.find(&closing).map(|at| prefix.len() + 1 + at + closing.len()))
    }

    fn text(&mut self, length: Option<usize>) -> Result<Shape, Problem> {
        let place = self.place();
        let length =
            length.ok_or_else(|| Problem::bad_input("this string never ends").at(&place))?;
        // A file means the same whichever line endings it was saved with.
        let literal = self.take(length).replace("\r\n", "\n").replace('\r', "\n");
        let invalid = |error: ron::error::SpannedError| Problem::bad_input(error.code).at(&place);
        ron::from_str(&literal).map(Shape::Text).map_err(invalid)
    }

    fn number(&mut self) -> Result<Shape, Problem> {
        let place = self.place();
        let literal = self.take_while(|c| c.is_ascii_alphanumeric() || "+-._".contains(c));
        let integer = ron::from_str::<i64>(literal).map(i128::from);
        let integer = integer.or_else(|_| ron::from_str::<u64>(literal).map(i128::from));
        match (integer, ron::from_str::<f64>(literal)) {
            (Ok(integer), _) => Ok(Shape::Integer(integer)),
            (_, Ok(float)) if float.is_finite() => Ok(Shape::Float(float)),
            _ => Err(Problem::bad_input(format!("`{literal}` is not a finite number")).at(&place)),
        }
    }

    /// `#![enable(...)]` changes nothing: the lenient forms are always accepted.
    fn skip_extensions(&mut self) -> Result<(), Problem> {
        while self.eat("#![")? {
            self.take_while(|c| c != ']');
            self.eat("]")?;
        }
        Ok(())
    }

    fn skip_space(&mut self) -> Result<(), Problem> {
        loop {
            self.take_while(char::is_whitespace);
            if self.rest().starts_with("//") {
                self.take_while(|c| c != '\n' && c != '\r');
            } else if self.rest().starts_with("/*") {
                self.skip_block_comment()?;
            } else {
                return Ok(());
            }
        }
    }

    fn skip_block_comment(&mut self) -> Result<(), Problem> {
        let bytes = self.rest().as_bytes();
        let mut at = 2;
        let mut open = 1;
        while open > 0 {
            (at, open) = match bytes.get(at..at + 2) {
                Some(b"/*") => (at + 2, open + 1),
                Some(b"*/") => (at + 2, open - 1),
                Some(_) => (at + 1, open),
                None => return Err(Problem::bad_input("this comment never ends").at(&self.place())),
            };
        }
        self.at += at;
        Ok(())
    }

    fn eat(&mut self, token: &str) -> Result<bool, Problem> {
        self.skip_space()?;
        let found = self.rest().starts_with(token);
        self.at += if found { token.len() } else { 0 };
        Ok(found)
    }

    fn word(&mut self) -> &'a str {
        self.take_while(|c| c.is_alphanumeric() || c == '_')
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest().find(|c| !wanted(c)).unwrap_or(self.rest().len()))
    }

    fn take(&mut self, length: usize) -> &'a str {
        let taken = &self.rest()[..length];
        self.at += length;
        taken
    }

    fn rest(&self) -> &'a str {
        &self.source.text()[self.at..]
    }

    fn place(&self) -> Place {
        self.source.place(self.at)
    }

    fn expected(&self, what: &str) -> Problem {
        let found = self.rest().chars().next().map_or("nothing".into(), |c| format!("`{c}`"));
        Problem::bad_input(format!("expected {what}, found {found}")).at(&self.place())
    }
}
