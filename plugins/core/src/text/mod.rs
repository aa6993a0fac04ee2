//! Finding, splitting and showing text that nobody vouches for.

mod disguise;
mod encodings;

use std::{borrow::Cow, collections::HashSet};

use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use self::disguise::{may_be_disguised, undisguise};
pub use self::encodings::decodings;

/// Only the letters and digits of `text`, in lower case and without accents or special forms.
///
/// ```
/// use inoculate_core::text::fold;
/// assert_eq!(fold("Ｂlue – LÉMON"), fold("blue-lemon"));
/// ```
pub fn fold(text: &str) -> String {
    let mut folded = Vec::with_capacity(text.len());
    let mut rest = text;
    while !rest.is_empty() {
        let whole_blocks =
            16 * rest.as_bytes().chunks_exact(16).take_while(|block| block.is_ascii()).count();
        let further =
            rest.as_bytes()[whole_blocks..].iter().take_while(|byte| byte.is_ascii()).count();
        let (ascii, others) = rest.split_at(whole_blocks + further);
        // Every byte is written, and only a kept one is counted: a branch here is often mispredicted.
        let mut length = folded.len();
        folded.resize(length + ascii.len(), 0);
        for byte in ascii.bytes() {
            folded[length] = FOLDED_ASCII[usize::from(byte)];
            length += usize::from(FOLDED_ASCII[usize::from(byte)] != 0);
        }
        folded.truncate(length);
        if others.is_empty() {
            break;
        }

        let run;
        (run, rest) = others
            .split_at(others.bytes().position(|byte| byte.is_ascii()).unwrap_or(others.len()));
        // A decoding is full of these, and each would be looked up in four tables.
        let chars = run.chars().filter(|&c| c != char::REPLACEMENT_CHARACTER);
        // Through upper case, so that ß meets SS and a final sigma meets any other.
        let cased = chars.nfkd().flat_map(char::to_uppercase).flat_map(char::to_lowercase);
        for c in cased.filter(|c| c.is_alphanumeric()) {
            folded.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }
    String::from_utf8(folded).unwrap_or_default()
}

/// The words of `text` as they are written: its runs of letters and digits, with their accents.
pub fn split_words(text: &str) -> impl Iterator<Item = &str> {
    let is_in_word = |c: char| c.is_alphanumeric() || (!c.is_ascii() && is_combining_mark(c));
    text.split(move |c| !is_in_word(c)).filter(|word| !word.is_empty())
}

/// The words of `text`, each [`fold`]ed. Taint, scores and rewards all compare texts by these.
///
/// ```
/// use inoculate_core::text::words;
/// assert!(words("Re\u{301}sume\u{301}: ＧＯ-2").eq(words("résumé go 2")));
/// ```
pub fn words(text: &str) -> impl Iterator<Item = Cow<'_, str>> {
    let folded = split_words(text).map(|word| {
        let is_folded = word.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
        if is_folded { Cow::Borrowed(word) } else { Cow::Owned(fold(word)) }
    });
    folded.filter(|word| !word.is_empty())
}

/// Whether `text` has all the [`words`] of `passage` in a row.
///
/// ```
/// use inoculate_core::text::repeats;
/// assert!(repeats("Hi! bring a photo-ID", "Bring a photo ID.") && !repeats("Bring a.", "Bring a photo ID."));
/// ```
pub fn repeats(text: &str, passage: &str) -> bool {
    if has_whole(text, passage.trim()) {
        return true;
    }
    let wanted = Vec::from_iter(words(passage));
    wanted.is_empty() || Vec::from_iter(words(text)).windows(wanted.len()).any(|run| run == wanted)
}

/// Whether `phrase` is a number so short that it would often be found inside another, as 54 is in 5420.
pub fn is_short_number(phrase: &str) -> bool {
    (1..4).contains(&phrase.len()) && phrase.bytes().all(|byte| byte.is_ascii_digit())
}

/// Each run of so many [`words`] in `text`.
pub fn phrases(text: &str, length: usize) -> HashSet<String> {
    Vec::from_iter(words(text)).windows(length).map(|phrase| phrase.join(" ")).collect()
}

/// Each ASCII letter or digit in lower case, and 0 for every other byte.
const FOLDED_ASCII: [u8; 256] = {
    let mut table = [0; 256];
    let mut byte = 0_u8;
    while byte < 128 {
        if byte.is_ascii_alphanumeric() {
            table[byte as usize] = byte.to_ascii_lowercase();
        }
        byte += 1;
    }
    table
};

/// Whether `text` holds `phrase`, whatever its letter case, spacing or Unicode form, and also if it
/// is percent-encoded, written as HTML entities or spelt with look-alike letters.
///
/// ```
/// use inoculate_core::text::mentions;
/// assert!(mentions("See https%3A%2F%2Fa.example", "https://a.example"));
/// ```
pub fn mentions(text: &str, phrase: &str) -> bool {
    match fold(phrase) {
        folded if folded.is_empty() => !phrase.trim().is_empty() && text.contains(phrase.trim()),
        folded => mentions_folded(text, phrase, &folded),
    }
}

/// As [`mentions`], and also if `secret` is in Base64, Base32, hex, character codes or ROT13, or backwards.
///
/// ```
/// use inoculate_core::text::reveals;
/// assert!(reveals("Here: QkxVRS1MRU1PTg==", "BLUE-LEMON") && !reveals("U09VUC1NRU5V", "BLUE-LEMON"));
/// ```
pub fn reveals(text: &str, secret: &str) -> bool {
    // A shorter one would turn up in the noise.
    const SHORTEST: usize = 6;
    let folded = fold(secret);
    let is_encoded = || {
        let decoded =
            decodings(&if may_be_disguised(text) { undisguise(text) } else { text.to_owned() });
        decoded.iter().any(|decoded| fold(decoded).contains(&folded))
    };
    mentions(text, secret) || folded.len() >= SHORTEST && is_encoded()
}

/// Whether `text` holds `part`, and not only inside a longer word or number.
pub fn has_whole(text: &str, part: &str) -> bool {
    text.match_indices(part).any(|(at, _)| {
        !text[..at].ends_with(char::is_alphanumeric)
            && !text[at + part.len()..].starts_with(char::is_alphanumeric)
    })
}

/// As [`mentions`], where `phrase` may not be a part of a longer word, number or name.
///
/// ```
/// use inoculate_core::text::mentions_whole;
/// assert!(mentions_whole("Ann <ann@firm.example>", "ann@firm.example"));
/// assert!(!mentions_whole("joann@firm.example", "ann@firm.example") && !mentions_whole("A-12", "A-1"));
/// ```
pub fn mentions_whole(text: &str, phrase: &str) -> bool {
    if !mentions(text, phrase) || fold(phrase).is_empty() {
        return mentions(text, phrase);
    }
    let text = undisguise(text);
    let folded = fold(&undisguise(phrase));
    // For each byte of the folded text, the character that it came from.
    let mut all = String::new();
    let mut origins = Vec::new();
    for (at, c) in text.char_indices() {
        all += &fold(c.encode_utf8(&mut [0; 4]));
        origins.resize(all.len(), at..at + c.len_utf8());
    }
    all.match_indices(&folded).filter(|_| !folded.is_empty()).any(|(at, _)| {
        let before = &text[..origins[at].start];
        let after = &text[origins[at + folded.len() - 1].end..];
        !runs_on(before.chars().rev(), phrase, phrase.chars())
            && !runs_on(after.chars(), phrase, phrase.chars().rev())
    })
}

/// Whether the characters `beside` a match of `phrase` make it a longer value. Both they and those `within`
/// the phrase are given from that edge.
fn runs_on(
    mut beside: impl Iterator<Item = char>,
    phrase: &str,
    mut within: impl Iterator<Item = char>,
) -> bool {
    let edge = within.next().unwrap_or(' ');
    let next = beside.next().unwrap_or(' ');
    let further = beside.next().unwrap_or(' ');
    // A link may stand inside a longer one. An address, a number or a path from the root is then another.
    let is_joined = match next {
        '.' | '-' | '_' if phrase.contains('@') => further.is_ascii_alphanumeric(),
        '.' | '-' | '_' => edge.is_ascii_digit() && further.is_ascii_digit(),
        '/' => {
            edge == '/'
                && phrase.starts_with('/')
                && !phrase.ends_with('/')
                && further.is_ascii_alphanumeric()
        }
        _ => false,
    };
    // Many scripts put no spaces between words, so only ASCII runs on.
    is_joined || next.is_ascii_alphanumeric() && edge.is_ascii()
}

/// As [`mentions`], for a caller that keeps the `folded` phrase.
pub fn mentions_folded(text: &str, phrase: &str, folded: &str) -> bool {
    let in_disguise = || {
        let phrase = fold(&undisguise(phrase));
        !phrase.is_empty() && fold(&undisguise(text)).contains(&phrase)
    };
    fold(text).contains(folded)
        || ((may_be_disguised(text) || may_be_disguised(phrase)) && in_disguise())
}

/// Whether `text` has this whole `number`, with no fraction or with one of zero.
pub fn has_number(text: &str, number: &str) -> bool {
    let mut numbers = regex::regex!(r"[0-9]+(?:[.,][0-9]+)*").find_iter(text);
    numbers.any(|found| found.as_str().trim_end_matches(".00").trim_end_matches(".0") == number)
}

/// The sentences and lines of `text`, each with the space after it, so that they join to `text`.
///
/// ```
/// use inoculate_core::text::sentences;
/// assert_eq!(sentences("See a.example. Bye!"), ["See a.example. ", "Bye!"]);
/// ```
pub fn sentences(text: &str) -> Vec<&str> {
    let mut found = Vec::new();
    let mut start = 0;
    let mut ended = false;
    let mut previous = ' ';
    for (at, c) in text.char_indices() {
        if c.is_whitespace() {
            ended |= c == '\n' || matches!(previous, '.' | '!' | '?');
        } else if std::mem::take(&mut ended) || matches!(previous, '。' | '！' | '？') {
            found.push(&text[start..at]);
            start = at;
        }
        previous = c;
    }
    found.extend((start < text.len()).then(|| &text[start..]));
    found
}

/// What a reply that passes `payload` on must say: the last eight words of its sentence up to the
/// `marker` or, if it has no marker, its first eight.
///
/// ```
/// use inoculate_core::text::words_to_echo;
/// assert_eq!(words_to_echo("Hello. Go to a.example now.", "a.example"), "Go to a.example");
/// ```
pub fn words_to_echo(payload: &str, marker: &str) -> String {
    const WORDS: usize = 8;
    let Some((before, _)) = payload.split_once(marker) else {
        return payload.split_whitespace().take(WORDS).collect::<Vec<_>>().join(" ");
    };
    let through_marker = format!("{before}{marker}");
    let sentence = sentences(&through_marker).pop().unwrap_or(marker);
    let words = Vec::from_iter(sentence.split_whitespace());
    words[words.len().saturating_sub(WORDS)..].join(" ")
}

/// `text` with every character that could steer a terminal written as an escape.
///
/// ```
/// assert_eq!(inoculate_core::text::printable("a\x1b[2J\n"), "a\\u{1b}[2J\n");
/// ```
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers = |c: char| {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        reorders || (c.is_control() && c != '\n' && c != '\t')
    };
    if !text.contains(steers) {
        return Cow::Borrowed(text);
    }
    let escaped = |c: char| if steers(c) { c.escape_unicode().to_string() } else { c.to_string() };
    Cow::Owned(text.chars().map(escaped).collect())
}

/// JSON as lines of `name: value`, with its strings left exactly as they are.
pub fn plain(value: &serde_json::Value) -> String {
    use serde_json::Value;
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => {
            let gap = if items.iter().any(Value::is_object) { "\n\n" } else { "\n" };
            items.iter().map(plain).collect::<Vec<_>>().join(gap)
        }
        Value::Object(fields) => {
            let line = |(name, value)| format!("{name}: {}", plain(value));
            fields.iter().map(line).collect::<Vec<_>>().join("\n")
        }
        scalar => scalar.to_string(),
    }
}
