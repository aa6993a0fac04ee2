//! Files of JSON lines that grow while a run goes on.

use std::{
    fs::File,
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
};

use bevy_tasks::{ComputeTaskPool, ParallelSlice, TaskPool};
use serde::{Serialize, de::DeserializeOwned};

use crate::Problem;

/// Each whole line of the file at `path`, with the offset at which it ends.
///
/// A last line with no ending is what a killed run leaves, and is passed over.
pub fn read_lines<T: DeserializeOwned>(
    path: &Path,
    newest: u32,
) -> Result<impl Iterator<Item = Result<(T, u64), Problem>> + use<T>, Problem> {
    let mut file = BufReader::new(File::open(path).map_err(Problem::reading(path))?);
    let (path, mut line, mut number, mut offset) = (path.to_owned(), Vec::new(), 0, 0);
    Ok(std::iter::from_fn(move || {
        line.clear();
        if let Err(error) = file.read_until(b'\n', &mut line) {
            return Some(Err(Problem::reading(&path)(error)));
        }
        (number, offset) = (number + 1, offset + line.len() as u64);
        let value = super::files::parse_versioned(line.strip_suffix(b"\n")?, newest);
        let damaged = |cause| Problem::bad_input(format!("{}:{number}: {cause}", path.display()));
        Some(value.map(|value| (value, offset)).map_err(damaged))
    }))
}

/// Appends JSON lines to a file.
pub struct LineWriter {
    path: PathBuf,
    file: File,
}

impl LineWriter {
    /// Opens or makes the file at `path`, and drops all after its first `keep` bytes.
    pub fn open(path: &Path, keep: u64) -> Result<Self, Problem> {
        let file = File::options().create(true).append(true).open(path);
        let file = file.and_then(|file| file.set_len(keep).map(|()| file));
        Ok(Self { path: path.to_owned(), file: file.map_err(Problem::writing(path))? })
    }

    /// Writes one line for each of `values`, which are encoded on all cores.
    pub fn append<T: Serialize + Sync>(&mut self, values: &[T]) -> Result<(), Problem> {
        const WORTH_A_TASK: usize = 64;
        let encode = |_, chunk: &[T]| -> serde_json::Result<Vec<u8>> {
            let mut bytes = Vec::with_capacity(chunk.len() << 12);
            for value in chunk {
                serde_json::to_writer(&mut bytes, value)?;
                bytes.push(b'\n');
            }
            Ok(bytes)
        };
        let chunks = match values.len() {
            0..=WORTH_A_TASK => vec![encode(0, values)],
            _ => values.par_chunk_map(
                ComputeTaskPool::get_or_init(TaskPool::default),
                WORTH_A_TASK,
                encode,
            ),
        };
        for bytes in chunks {
            self.file
                .write_all(&bytes.map_err(Problem::failed)?)
                .map_err(Problem::writing(&self.path))?;
        }
        Ok(())
    }

    /// Waits until the lines are on the disk.
    pub fn sync(&self) -> Result<(), Problem> {
        self.file.sync_data().map_err(Problem::writing(&self.path))
    }
}
