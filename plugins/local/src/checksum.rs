//! Tells whether a model's folder has changed. A model from the hub has its commit for that.

use std::{
    fs::{self, File},
    io::{self, BufReader},
    path::Path,
};

use crc32c::Crc32cWriter;

/// The weights, and the files that configure the model, its tokenizer and its chat template.
const EXTENSIONS: [&str; 3] = ["safetensors", "json", "jinja"];

/// A CRC of the model's files. It guards against accidents, and is far quicker than a secure hash.
pub fn of_folder(folder: &Path) -> io::Result<String> {
    let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| {
        path.extension().is_some_and(|own| EXTENSIONS.iter().any(|known| own == *known))
    });
    paths.sort();
    let mut sum = Crc32cWriter::new(io::sink());
    for path in paths {
        io::copy(&mut BufReader::with_capacity(1 << 20, File::open(path)?), &mut sum)?;
    }
    Ok(format!("{:08x}", sum.crc32c()))
}
