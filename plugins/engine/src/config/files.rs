//! Reads a file within a limit of size, and decodes its text.

use std::{fs::File, io::Read, sync::Arc};

use crate::{
    Problem,
    source::{Location, Source},
};

impl Location {
    /// The file's bytes, if there are at most `limit`.
    pub fn read(&self, limit: u64) -> Result<Vec<u8>, Problem> {
        let unreadable = Problem::reading(self.path());
        let too_large = || unreadable(format!("it is over the limit of {} MiB", limit >> 20));
        if let Some(bundle) = self.bundle {
            let bytes = bundle(&self.path().to_string_lossy().replace('\\', "/"));
            return bytes.map(<[u8]>::to_vec).ok_or_else(|| unreadable("not bundled".into()));
        }
        let file = File::open(self.path()).map_err(Problem::reading(self.path()))?;
        if file.metadata().is_ok_and(|metadata| metadata.len() > limit) {
            return Err(too_large());
        }
        let mut bytes = Vec::new();
        file.take(limit + 1).read_to_end(&mut bytes).map_err(Problem::reading(self.path()))?;
        if bytes.len() as u64 > limit { Err(too_large()) } else { Ok(bytes) }
    }
}

impl Source {
    /// Reads UTF-8, or UTF-16 with a byte-order mark, of at most `limit` bytes.
    pub fn read(location: &Location, limit: u64) -> Result<Arc<Self>, Problem> {
        let source = |text| Self::of_file(location, text);
        let bytes = location.read(limit)?;
        if [&b"\x1f\x8b"[..], b"PK\x03\x04", b"\x28\xb5\x2f\xfd"]
            .iter()
            .any(|magic| bytes.starts_with(magic))
        {
            let packed = "it is compressed, or a workbook; unpack it, or save it as text";
            return Err(Problem::reading(location.path())(packed));
        }
        match decode(bytes) {
            Ok(text) => Ok(source(text)),
            Err(readable) => {
                let end = readable.len();
                let message = "this is not UTF-8 or UTF-16 text; save the file as UTF-8";
                Err(Problem::bad_input(message).at(&source(readable).place(end)))
            }
        }
    }
}

/// The text, or as much of it as could be read.
fn decode(bytes: Vec<u8>) -> Result<String, String> {
    let unit: fn([u8; 2]) -> u16 = match bytes[..] {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => return decode_utf8(bytes),
    };
    let (pairs, odd_byte) = bytes[2..].as_chunks::<2>();
    let mut text = String::with_capacity(pairs.len());
    for c in char::decode_utf16(pairs.iter().copied().map(unit)) {
        let Ok(c) = c else { return Err(text) };
        text.push(c);
    }
    if odd_byte.is_empty() { Ok(text) } else { Err(text) }
}

fn decode_utf8(mut bytes: Vec<u8>) -> Result<String, String> {
    if bytes.starts_with("\u{feff}".as_bytes()) {
        bytes.drain(..3);
    }
    let text = String::from_utf8(bytes).map_err(|error| {
        String::from_utf8_lossy(&error.as_bytes()[..error.utf8_error().valid_up_to()]).into_owned()
    })?;
    // UTF-16 without its mark is valid UTF-8, with a NUL beside each letter.
    match text.find('\0') {
        Some(at) => Err(text[..at].to_owned()),
        None => Ok(text),
    }
}
