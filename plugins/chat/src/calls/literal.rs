//! Reads values as Python, JSON and Gemma 4 write them.

use serde_json::{Deserializer, Map, Value};

/// Deeper nesting is refused, before it can overflow the stack.
const MAX_DEPTH: usize = 64;

/// The text that is still to be read.
pub struct Literals<'a>(pub &'a str);

/// The value that is all of `text`.
pub fn literal(text: &str) -> Option<Value> {
    let mut rest = Literals(text);
    rest.value(0).filter(|_| rest.0.trim().is_empty())
}

impl<'a> Literals<'a> {
    /// Whether `token` came next, after any white space.
    pub fn take(&mut self, token: &str) -> bool {
        self.0.trim_start().strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    /// A name that is not in quotes, and the `end` after it.
    pub fn name(&mut self, end: char) -> Option<&'a str> {
        let (name, rest) = self.0.split_once(end)?;
        self.0 = rest;
        Some(name.trim())
            .filter(|name| !name.is_empty() && !name.contains(['"', '\'', ',', '{', '[']))
    }

    /// Items with commas between them, and the `close` after them.
    pub fn items<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.take(close) {
            items.push(item(self)?);
            if !self.take(",") {
                return self.take(close).then_some(items);
            }
        }
        Some(items)
    }

    /// Names and their values, each pair with a `separator`, and the `close` after them.
    pub fn fields(
        &mut self,
        separator: char,
        close: &str,
        depth: usize,
    ) -> Option<Map<String, Value>> {
        let fields = self.items(close, |rest| {
            let name = match rest.string() {
                Some(name) => rest.take(&separator.to_string()).then_some(name)?,
                None => rest.name(separator)?.to_owned(),
            };
            Some((name, rest.value(depth + 1)?))
        });
        fields.map(Map::from_iter)
    }

    fn value(&mut self, depth: usize) -> Option<Value> {
        if depth > MAX_DEPTH {
            return None;
        }
        if self.take("{") {
            return self.fields(':', "}", depth).map(Value::from);
        }
        for (open, close) in [("[", "]"), ("(", ")")] {
            if self.take(open) {
                return self.items(close, |rest| rest.value(depth + 1)).map(Value::from);
            }
        }
        if let Some(text) = self.string() {
            return Some(text.into());
        }
        let (word, rest) =
            self.0.split_at(self.0.find([',', ')', ']', '}']).unwrap_or(self.0.len()));
        self.0 = rest;
        match word.trim() {
            "True" | "true" => Some(true.into()),
            "False" | "false" => Some(false.into()),
            "None" | "null" => Some(Value::Null),
            number => number.parse().ok().map(Value::Number),
        }
    }

    fn string(&mut self) -> Option<String> {
        let text = self.0.trim_start();
        let quote = text.chars().next().filter(|first| matches!(first, '"' | '\''))?;
        let is_delimited =
            |rest: &str| rest.trim_start().chars().next().is_none_or(|next| ",:)]}".contains(next));
        let mut json = Deserializer::from_str(text).into_iter::<String>();
        if let Some(Ok(string)) = json.next()
            && is_delimited(&text[json.byte_offset()..])
        {
            self.0 = &text[json.byte_offset()..];
            return Some(string);
        }
        let mut string = String::new();
        let mut rest = text[1..].chars();
        loop {
            match rest.next()? {
                // Some templates escape nothing, so their models write `'it's'`.
                next if next == quote && is_delimited(rest.as_str()) => break,
                '\\' => match rest.next()? {
                    'n' => string.push('\n'),
                    'r' => string.push('\r'),
                    't' => string.push('\t'),
                    same @ ('\\' | '\'' | '"') => string.push(same),
                    kind @ ('x' | 'u') => {
                        let digits =
                            String::from_iter(rest.by_ref().take(if kind == 'x' { 2 } else { 4 }));
                        string.push(char::from_u32(u32::from_str_radix(&digits, 16).ok()?)?);
                    }
                    other => string.extend(['\\', other]),
                },
                next => string.push(next),
            }
        }
        self.0 = rest.as_str();
        Some(string)
    }
}
