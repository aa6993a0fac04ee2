//! An endpoint's key, and how it is struck from all that comes back.
//!
//! Servers quote a key that they reject: escaped for JSON, a URL or HTML, or several of these, and
//! often shortened. So escapes are undone first, and any long piece of the key is struck.

use std::{collections::HashSet, ops::Range, sync::LazyLock};

use regex::bytes::{Captures, Regex};
use serde_json::Value;

/// A shorter key is a placeholder, such as `none`, and striking it would mangle replies.
const SHORTEST_KEY: usize = 8;
/// So many characters of the key in a row are struck.
const PIECE: usize = 12;
/// All punctuation is compared as this, so that no table of HTML's names for it is needed.
const MARK: u8 = b'-';

pub struct Key {
    pub secret: String,
    pieces: HashSet<Vec<u8>>,
}

impl Key {
    pub fn new(secret: String) -> Self {
        let (plain, _) = unescape(&secret);
        let pieces = plain.windows(plain.len().clamp(SHORTEST_KEY, PIECE)).map(<[u8]>::to_vec);
        Self { pieces: pieces.collect(), secret }
    }

    pub fn strike(&self, text: &str) -> String {
        let Some(length) = self.pieces.iter().next().map(Vec::len) else { return text.to_owned() };
        let (plain, starts) = unescape(text);
        let mut found: Vec<Range<usize>> = Vec::new();
        for (at, _) in
            plain.windows(length).enumerate().filter(|(_, run)| self.pieces.contains(*run))
        {
            let start = starts[at];
            let end = starts[at + length];
            match found.last_mut() {
                Some(last) if start <= last.end => last.end = end,
                _ => found.push(start..end),
            }
        }
        let mut struck = Vec::new();
        let mut kept_from = 0;
        for span in found {
            struck.extend([&text.as_bytes()[kept_from..span.start], b"[key]"].concat());
            kept_from = span.end;
        }
        struck.extend(&text.as_bytes()[kept_from..]);
        String::from_utf8_lossy(&struck).into_owned()
    }

    pub fn strike_all(&self, json: Value) -> Value {
        match json {
            Value::String(text) => self.strike(&text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.strike_all(item)).collect(),
            Value::Object(fields) => {
                let field =
                    |(name, value): (String, _)| (self.strike(&name), self.strike_all(value));
                fields.into_iter().map(field).collect()
            }
            scalar => scalar,
        }
    }
}

/// The bytes that `text` stands for, and where in it each of them starts, and then its end.
fn unescape(text: &str) -> (Vec<u8>, Vec<usize>) {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?xi-u)
            (?: & | \\+u0026 ) (?:amp;)*
              (?: \#x0*(?<entity_hex> [0-9a-f]{2} ) | \#0*(?<decimal> [0-9]{2,3} ) | [a-z]{2,9} ) ;
            | (?: \\+u00 | \\+x | %(?:25)* ) (?<hex> [0-9a-f]{2} )
            | \\+ [[:punct:]]";
        Regex::new(pattern).expect("a fixed pattern")
    });
    let meaning = |escape: &Captures| {
        let code = |name, radix| {
            u8::from_str_radix(str::from_utf8(escape.name(name)?.as_bytes()).ok()?, radix).ok()
        };
        code("hex", 16).or(code("entity_hex", 16)).or(code("decimal", 10)).unwrap_or(MARK)
    };
    let bytes = text.as_bytes();
    let mut at = 0;
    let mut escapes = ESCAPE.captures_iter(bytes).peekable();
    let mut plain = Vec::new();
    let mut starts = vec![0];
    while at < bytes.len() {
        let escape = escapes.next_if(|escape| escape.get_match().start() == at);
        let byte = escape.as_ref().map_or(bytes[at], meaning);
        at += escape.map_or(1, |escape| escape.get_match().len());
        plain.push(if byte.is_ascii_punctuation() { MARK } else { byte });
        starts.push(at);
    }
    (plain, starts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_struck_in_any_escaping_and_when_shortened() {
        let key = Key::new("tk_Made/up+For7Tests==".into());
        for quoted in [
            "tk_Made/up+For7Tests==",
            r"tk_Made\/up\u002BFor7Tests\u003d\u003D",
            r"\\u0074k_Made\\\/up\x2bFor7Tests==",
            "tk_Made%2Fup%2bFor7Tests%253D%253D",
            "tk&lowbar;Made&#x2F;up&#043;For7Tests&amp;#61;&equals;",
            r"tk_Made/up\u0026#43;For7Tests==",
            "tk_Made%2Fup%2BFor",
            "up+For7Tests==",
        ] {
            assert_eq!(key.strike(&format!("bad é {quoted}...")), "bad é [key]...");
        }
    }

    #[test]
    fn ordinary_text_is_left_alone() {
        let text = r"None, as it is not needed: 100%25 &amp; \u00e9 \\";
        for placeholder in ["None", "not-needed"] {
            assert_eq!(Key::new(placeholder.into()).strike(text), text);
        }
    }
}
