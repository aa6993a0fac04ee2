//! Finds the final answer in a worked solution.

use std::sync::LazyLock;

use regex::Regex;

use crate::answers::stock;

/// What the last `\boxed` holds.
pub fn boxed(text: &str) -> Option<&str> {
    let start = ["\\boxed", "\\fbox"]
        .iter()
        .filter_map(|command| Some(text.rfind(command)? + command.len()))
        .max()?;
    let rest = text[start..].trim_start();
    let Some(inside) = rest.strip_prefix('{') else { return rest.split('$').next() };
    let (mut depth, mut escaped) = (1, false);
    let closes = |c: char| {
        if !std::mem::replace(&mut escaped, false) {
            escaped = c == '\\';
            depth += i32::from(c == '{') - i32::from(c == '}');
        }
        depth == 0
    };
    Some(&inside[..inside.find(closes)?])
}

/// The last box; or else what is last called the answer; or else the last formula, or the end of
/// the last equation; or else all.
pub fn answer(text: &str) -> &str {
    static DECLARED: LazyLock<Regex> =
        LazyLock::new(|| stock(r"(?i)answer(?: is:?|\**:)[\s*]*(.+?)[*.]*(?:\. |$|\n)"));
    static FORMULA: LazyLock<Regex> = LazyLock::new(|| {
        stock(r"(?s)(?:^|[^\\])\$+((?:\\.|[^$\\])+)\$|\\\((.+?)\\\)|\\\[(.+?)\\\]")
    });
    static EQUATED: LazyLock<Regex> = LazyLock::new(|| stock(r"[a-z]{3,} [^=\n]*= *([^= ]+)\s*$"));
    fn last<'t>(pattern: &Regex, text: &'t str) -> Option<&'t str> {
        Some(pattern.captures_iter(text).last()?.iter().skip(1).flatten().next()?.as_str())
    }
    boxed(text)
        .or_else(|| last(&DECLARED, text))
        .or_else(|| last(&FORMULA, text))
        .or_else(|| last(&EQUATED, text))
        .unwrap_or(text)
}
