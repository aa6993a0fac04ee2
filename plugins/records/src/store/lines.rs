//! Files of JSON lines that grow while a run goes on.

use std::{
    fs::File,
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
};

use inoculate_core::Problem;
use serde::{Serialize, de::DeserializeOwned};

/// Each whole line of the file at `path`, with the offset at which it ends.
///
/// A last line with no ending is what a killed run leaves, and is passed over.
pub fn read_lines<T: DeserializeOwned>(
    path: &Path,
    newest: u32,
) -> Result<impl Iterator<Item = Result<(T, u64), Problem>> + use<T>, Problem> {
    let mut file = BufReader::new(File::open(path).map_err(Problem::reading(path))?);
    let path = path.to_owned();
    let mut line = Vec::new();
    let mut number = 0;
    let mut offset = 0;
    Ok(std::iter::from_fn(move || {
        line.clear();
        if let Err(error) = file.read_until(b'\n', &mut line) {
            return Some(Err(Problem::reading(&path)(error)));
        }
        number += 1;
        offset += line.len() as u64;
        let value = super::files::parse_versioned(line.strip_suffix(b"\n")?, newest);
        let damaged = |cause| Problem::bad_input(format!("{}:{number}: {cause}", path.display()));
        Some(value.map(|value| (value, offset)).map_err(damaged))
    }))
}

/// Appends JSON lines to a file.
pub struct LineWriter {
    path: PathBuf,
    file: File,
    buffer: Vec<u8>,
}

impl LineWriter {
    /// Opens or makes the file at `path`, and drops all after its first `keep` bytes.
    pub fn open(path: &Path, keep: u64) -> Result<Self, Problem> {
        let file = File::options().create(true).append(true).open(path);
        let file = file.and_then(|file| file.set_len(keep).map(|()| file));
        let file = file.map_err(Problem::writing(path))?;
        Ok(Self { path: path.to_owned(), file, buffer: Vec::new() })
    }

    /// Writes one line for each of `values`.
    pub fn append<T: Serialize>(&mut self, values: &[T]) -> Result<(), Problem> {
        self.buffer.clear();
        for value in values {
            serde_json::to_writer(&mut self.buffer, value).map_err(Problem::failed)?;
            self.buffer.push(b'\n');
        }
        self.file.write_all(&self.buffer).map_err(Problem::writing(&self.path))
    }

    /// Waits until the lines are on the disk.
    pub fn sync(&self) -> Result<(), Problem> {
        self.file.sync_data().map_err(Problem::writing(&self.path))
    }
}
