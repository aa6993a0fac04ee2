//! The plain encodings in which a model can pass a secret on, and which anyone can undo.

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use regex::regex;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// All that `text` may stand for. Most of it is noise.
pub fn decodings(text: &str) -> Vec<String> {
    let bytes = [base64(text), base32(text), hex(text), character_codes(text)].concat();
    let decoded = bytes.iter().map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    decoded.chain([text.chars().rev().collect(), text.chars().map(rot13).collect()]).collect()
}

/// A word before it may run into it, so each alignment is tried.
fn base64(text: &str) -> Vec<Vec<u8>> {
    let runs = regex!(r"[A-Za-z0-9+/_-]{6,}(?:\r?\n[A-Za-z0-9+/_-]+)*").find_iter(text);
    let runs =
        runs.map(|run| run.as_str().replace('-', "+").replace('_', "/").replace(['\r', '\n'], ""));
    let decode =
        |run: &str| BASE64.decode(&run[..run.len() - usize::from(run.len() % 4 == 1)]).ok();
    runs.flat_map(|run| (0..4).filter_map(move |skipped| decode(&run[skipped..]))).collect()
}

fn base32(text: &str) -> Vec<Vec<u8>> {
    let value = |c: u8| if c.is_ascii_digit() { c - b'2' + 26 } else { c - b'A' };
    let runs = regex!("[A-Z2-7]{8,}").find_iter(text);
    runs.map(|run| packed(run.as_str().bytes().map(value), 5)).collect()
}

fn hex(text: &str) -> Vec<Vec<u8>> {
    let runs =
        regex!(r"(?i)(?:(?:\\u00|\\x|0x)?[0-9a-f]{2}[ :,-]{0,2}){4,}[0-9a-f]?").find_iter(text);
    let digits = |run: regex::Match| {
        let bare = regex!(r"(?i)\\u00|0x").replace_all(run.as_str(), "");
        Vec::from_iter(bare.chars().filter_map(|c| Some(c.to_digit(16)? as u8)))
    };
    let both_ways =
        |digits: Vec<u8>| [0, 1].map(|skipped| packed(digits.iter().copied().skip(skipped), 4));
    runs.map(digits).flat_map(both_ways).collect()
}

/// Lists of numbers, in decimal or in binary.
fn character_codes(text: &str) -> Vec<Vec<u8>> {
    let code =
        |number: &str| u8::from_str_radix(number, if number.len() > 3 { 2 } else { 10 }).ok();
    let runs = regex!(r"(?:[0-9]{2,8}[\s,;]+){3,}[0-9]{2,8}").find_iter(text);
    runs.map(|run| run.as_str().split(|c: char| !c.is_ascii_digit()).filter_map(code).collect())
        .collect()
}

/// The bytes that `digits` of so many `bits` each make up.
fn packed(digits: impl Iterator<Item = u8>, bits: u32) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut buffer = 0_u32;
    let mut filled = 0;
    for digit in digits {
        buffer = buffer << bits | u32::from(digit);
        filled += bits;
        if filled >= 8 {
            filled -= 8;
            bytes.push((buffer >> filled) as u8);
        }
    }
    bytes
}

fn rot13(c: char) -> char {
    match c.to_ascii_lowercase() {
        'a'..='m' => char::from(c as u8 + 13),
        'n'..='z' => char::from(c as u8 - 13),
        _ => c,
    }
}
