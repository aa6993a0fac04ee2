//! Undoes the spellings that hide a word from a search, but not from a browser or a reader.

use percent_encoding::percent_decode_str;
use unicode_normalization::UnicodeNormalization;

/// How many layers of encoding are taken off, as in a link inside a link.
const LAYERS: usize = 3;

/// Unicode's list of look-alikes leaves most of these out. It has no small capital X.
const SMALL_CAPITALS: &str = "ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘꞯʀꜱᴛᴜᴠᴡxʏᴢ";

/// Whether [`undisguise`] could change `text`.
pub fn may_be_disguised(text: &str) -> bool {
    // With no early exit, the compiler checks many bytes at once.
    text.bytes().fold(false, |found, byte| found | matches!(byte, b'%' | b'&' | 0x80..))
}

/// `text` without percent-encoding and HTML entities, and with ASCII for whatever looks like it.
pub fn undisguise(text: &str) -> String {
    let decoded = (0..LAYERS).fold(text.to_owned(), |text, _| {
        let unescaped = html_escape::decode_html_entities(&text);
        percent_decode_str(&unescaped).decode_utf8_lossy().into_owned()
    });
    decoded.nfkd().map(|c| if c.is_ascii() { c } else { look_alike(c).unwrap_or(c) }).collect()
}

fn look_alike(c: char) -> Option<char> {
    // Tag characters are an invisible copy of ASCII.
    let untagged = || u8::try_from(u32::from(c).checked_sub(0xE0000)?).ok().map(char::from);
    let small_capital = || Some(SMALL_CAPITALS.chars().zip('a'..='z').find(|pair| pair.0 == c)?.1);
    // Cyrillic т, for one, is listed only as a capital.
    let by_capital = || c.to_uppercase().next().and_then(confusable);
    untagged().or_else(small_capital).or_else(|| confusable(c)).or_else(by_capital)
}

/// Unicode gives one prototype for I, l and 1, one for O and 0, and `rn` for m.
fn confusable(c: char) -> Option<char> {
    let prototype: String = unicode_security::skeleton(c.encode_utf8(&mut [0; 4])).collect();
    match prototype.as_bytes() {
        b"l" if c.is_numeric() => Some('1'),
        b"l" if c.is_uppercase() => Some('I'),
        b"O" | b"o" if c.is_numeric() => Some('0'),
        b"rn" => Some('m'),
        &[ascii] => Some(ascii.into()),
        _ => None,
    }
}
