//! Reads a file within a limit of size, unpacks it, and decodes its text.

use std::{
    fs::File,
    io::{self, Read},
    sync::Arc,
};

use flate2::read::MultiGzDecoder;

use crate::{Location, Problem, Source};

const GZIP: &[u8] = b"\x1f\x8b";
const ZIP: &[u8] = b"PK\x03\x04";
const ZSTANDARD: &[u8] = b"\x28\xb5\x2f\xfd";

impl Location {
    /// The file's bytes, if there are at most `limit`.
    pub fn read(&self, limit: u64) -> Result<Vec<u8>, Problem> {
        if let Some(bundle) = self.bundle {
            let bytes = bundle(&self.path().to_string_lossy().replace('\\', "/"));
            let missing = || Problem::reading(self.path())("not bundled");
            return bytes.map(<[u8]>::to_vec).ok_or_else(missing);
        }
        let file = File::open(self.path()).map_err(Problem::reading(self.path()))?;
        if file.metadata().is_ok_and(|metadata| metadata.len() > limit) {
            return Err(self.too_large(limit, "it"));
        }
        let mut bytes = Vec::new();
        file.take(limit + 1).read_to_end(&mut bytes).map_err(Problem::reading(self.path()))?;
        if bytes.len() as u64 > limit { Err(self.too_large(limit, "it")) } else { Ok(bytes) }
    }

    /// As [`read`](Self::read), but a gzipped file is unpacked, within the same `limit`.
    pub fn read_unpacked(&self, limit: u64) -> Result<Vec<u8>, Problem> {
        let bytes = self.read(limit)?;
        if !bytes.starts_with(GZIP) {
            return Ok(bytes);
        }
        let unpack = || MultiGzDecoder::new(&bytes[..]).take(limit + 1);
        // Measured first, so that refusing it takes no memory.
        let size =
            io::copy(&mut unpack(), &mut io::sink()).map_err(Problem::reading(self.path()))?;
        if size > limit {
            return Err(self.too_large(limit, "unpacked, it"));
        }
        let mut unpacked = Vec::with_capacity(size as usize);
        unpack().read_to_end(&mut unpacked).map_err(Problem::reading(self.path()))?;
        Ok(unpacked)
    }

    fn too_large(&self, limit: u64, what: &str) -> Problem {
        Problem::reading(self.path())(format!("{what} is over the limit of {} MiB", limit >> 20))
    }
}

impl Source {
    /// Reads UTF-8, or UTF-16 with a byte-order mark, of at most `limit` bytes. It may be gzipped.
    pub fn read(location: &Location, limit: u64) -> Result<Arc<Self>, Problem> {
        let bytes = location.read_unpacked(limit)?;
        if bytes.starts_with(ZIP) || bytes.starts_with(ZSTANDARD) {
            let packed = "it is compressed, or a workbook; unpack it, or save it as text";
            return Err(Problem::reading(location.path())(packed));
        }
        let (text, _, is_garbled) = encoding_rs::UTF_8.decode(&bytes);
        let source = Self::of_file(location, text.into_owned());
        let text = source.text();
        let (offset, cause) = if is_garbled {
            let offset = text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
            (offset, "this is not UTF-8 or UTF-16 text; save the file as UTF-8")
        } else if let Some(offset) = text.find('\0') {
            (offset, "text cannot hold a NUL character; remove it, or save the file as UTF-8")
        } else if is_fenced(text) {
            (0, "the file is wrapped in a Markdown code fence; remove its first and last line")
        } else {
            return Ok(source);
        };
        Err(Problem::bad_input(cause).at(&source.place(offset)))
    }
}

fn is_fenced(text: &str) -> bool {
    let mut lines = text.trim().lines();
    lines.next().is_some_and(|first| first.starts_with("```")) && lines.last() == Some("```")
}
