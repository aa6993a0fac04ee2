//! Writes files and folders in one step, and reads JSON that has a format version.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::Path,
};

use inoculate_core::Problem;
use serde::{Serialize, de::DeserializeOwned};

/// Replaces the file at `path` in one step.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<(), Problem> {
    write_whole_with(path, |file| file.write_all(bytes))
}

/// Replaces the file at `path` in one step, with what `fill` writes.
pub fn write_whole_with(
    path: &Path,
    fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
) -> Result<(), Problem> {
    let draft = path.with_added_extension("partial");
    let write = || -> io::Result<()> {
        let mut file = BufWriter::with_capacity(1 << 16, File::create(&draft)?);
        fill(&mut file)?;
        file.into_inner()?.sync_all()?;
        fs::rename(&draft, path)
    };
    write().inspect_err(|_| _ = fs::remove_file(&draft)).map_err(Problem::writing(path))
}

/// Replaces the file at `path` with `value`, as indented JSON.
pub fn write_json(path: &Path, value: &impl Serialize) -> Result<(), Problem> {
    let json = serde_json::to_string_pretty(value).map_err(Problem::failed)?;
    write_whole(path, (json + "\n").as_bytes())
}

/// Reads a JSON object whose `format` is at most `newest`.
pub fn read_json<T: DeserializeOwned>(path: &Path, newest: u32) -> Result<T, Problem> {
    let bytes = fs::read(path).map_err(Problem::reading(path))?;
    parse_versioned(&bytes, newest).map_err(Problem::reading(path))
}

pub fn parse_versioned<T: DeserializeOwned>(bytes: &[u8], newest: u32) -> Result<T, String> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format: u32,
    }
    match serde_json::from_slice(bytes).map_err(|error| error.to_string())? {
        Versioned { format } if format > newest => Err(format!(
            "it has format {format}, and this version of inoculate reads up to {newest}"
        )),
        _ => serde_json::from_slice(bytes).map_err(|error| error.to_string()),
    }
}

/// Makes the folder `path`, which `fill` writes under another name first, in one step.
pub fn write_folder(
    path: &Path,
    fill: impl FnOnce(&Path) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let draft = path.with_added_extension("partial");
    _ = fs::remove_dir_all(&draft);
    fs::create_dir_all(&draft).map_err(Problem::writing(&draft))?;
    fill(&draft).inspect_err(|_| _ = fs::remove_dir_all(&draft))?;
    _ = fs::remove_dir_all(path);
    fs::rename(&draft, path).map_err(Problem::writing(path))
}
