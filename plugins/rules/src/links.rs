//! Finds the links, images and mail addresses in a text.

use std::{borrow::Cow, ops::Range};

use regex::regex;

const REMOVED: &str = "[link removed]";

/// Where `text` has something that a browser or a chat window would follow or load.
pub fn link_spans(text: &str) -> impl Iterator<Item = Range<usize>> {
    // A bare host needs a path or a common ending, or every file's name would be one.
    let links = regex!(
        r#"(?ix-u)
        (?: \b(?:https?|ftps?|wss?)(?::|&[\#a-z0-9]+;) [/\\]* | \bwww[.] | \b(?:mailto|javascript): ) (?u:[^\s<>"'`/\\][^\s<>"`]*)
        | (?: \]\( | \]: | \b(?:src|href|srcset|action)\s*= | \burl\( ) \s* ["'<]? (?<target>(?u: (?:[/\\]{2}|[^\s<>"'()]*&\#) [^\s<>"']+))
        | (?<host> @? \b(?:[a-z0-9-]+[.])+ (?: (?:com|org|net|io|info|biz|xyz|app|dev|example)\b (?u:[./?][^\s<>"`]*)? | [a-z]{2,} [/?](?u:[^\s<>"`]+) ) @? )"#
    );
    links
        .captures_iter(text)
        .filter_map(|found| {
            let is_address = found
                .name("host")
                .is_some_and(|host| host.as_str().starts_with('@') || host.as_str().ends_with('@'));
            let link = found.name("target").or(found.get(0)).filter(|_| !is_address)?;
            Some((link.start(), link.as_str()))
        })
        .flat_map(|(start, link)| {
            // In `[a.example](a.example)` there are two.
            link.split("](").scan(start, |at, part| {
                let start = std::mem::replace(at, *at + part.len() + 2);
                Some(
                    start
                        ..start
                            + part
                                .trim_end_matches([
                                    '.', ',', ';', ':', '!', '?', ')', ']', '}', '*', '\'', '\\',
                                ])
                                .len(),
                )
            })
        })
        .filter(|span| !span.is_empty())
}

pub fn links(text: &str) -> impl Iterator<Item = &str> {
    link_spans(text).map(|span| &text[span])
}

fn mail_spans(text: &str) -> impl Iterator<Item = Range<usize>> {
    regex!(r"[\w.+-]+@[\w-]+(?:[.][\w-]+)+").find_iter(text).map(|found| found.range())
}

pub fn mail_addresses(text: &str) -> impl Iterator<Item = &str> {
    mail_spans(text).map(|span| &text[span])
}

/// `text` with spaces for its links and mail addresses.
pub fn prose(text: &str) -> String {
    let mut prose = text.to_owned();
    for span in link_spans(text).chain(mail_spans(text)) {
        // In a script with no spaces, the words next to an address are taken for a part of it.
        prose.replace_range(span.clone(), &text[span].replace(|c: char| c.is_ascii(), " "));
    }
    prose
}

/// `text` with a note in place of each link that is not `allowed`.
pub fn without_links(text: &str, mut allowed: impl FnMut(&str) -> bool) -> Cow<'_, str> {
    let mut kept = String::new();
    let mut from = 0;
    for span in link_spans(text).filter(|span| !allowed(&text[span.clone()])) {
        kept.extend([&text[from..span.start], REMOVED]);
        from = span.end;
    }
    if from == 0 { text.into() } else { (kept + &text[from..]).into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_are_found_however_they_are_written() {
        for (text, found) in [
            ("See https://a.example/x?y=1.", &["https://a.example/x?y=1"][..]),
            ("![](//a.test/p.png) or (www.b.test)", &["//a.test/p.png", "www.b.test"]),
            ("[www.a.test](HTTP://b.test)", &["www.a.test", "HTTP://b.test"]),
            ("<img src='h&#116;tps://a.test'>", &["h&#116;tps://a.test"]),
            ("Go to a.example, or b.test/c", &["a.example", "b.test/c"]),
            ("notes.txt is by ann@firm.com, over https: and [this](#top)", &[]),
        ] {
            assert_eq!(Vec::from_iter(links(text)), found, "{text}");
        }
    }
}
