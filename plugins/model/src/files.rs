//! The two kinds of file that Hugging Face folders are made of: JSON and safetensors.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use half::{bf16, f16};
use memmap2::Mmap;
use safetensors::tensor::Metadata;
use safetensors::{Dtype, SafeTensors, View};
use serde::de::DeserializeOwned;

use crate::ModelError;

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, ModelError> {
    let bytes = fs::read(path).map_err(|cause| ModelError::bad_file(path, cause))?;
    serde_json::from_slice(&bytes).map_err(|cause| ModelError::bad_file(path, cause))
}

pub fn write_json(path: &Path, value: &serde_json::Value) -> Result<(), ModelError> {
    replace(path, |partial| fs::write(partial, format!("{value:#}\n")))
}

/// Writes through a neighbouring file, so that a crash or a full disk leaves the old one whole.
fn replace(path: &Path, write: impl FnOnce(&Path) -> io::Result<()>) -> Result<(), ModelError> {
    let partial = path.with_extension("partial");
    let attempt = || {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        write(&partial)?;
        File::options().write(true).open(&partial)?.sync_all()?;
        fs::rename(&partial, path)
    };
    attempt().map_err(|cause| {
        let _ = fs::remove_file(&partial);
        ModelError::write(path, cause)
    })
}

/// An open safetensors file, whose tensors are read as `f32`.
#[derive(Debug)]
pub struct TensorFile {
    path: PathBuf,
    map: Mmap,
    data_start: usize,
    header: Metadata,
}

impl TensorFile {
    /// Opens the file, and checks that it is as long as its header says.
    pub fn open(path: &Path) -> Result<Self, ModelError> {
        let file = File::open(path).map_err(|cause| ModelError::bad_file(path, cause))?;
        #[allow(unsafe_code)]
        // SAFETY: the map is read-only and lives only while tensors are copied out. Downloads and
        // checkpoints replace a file by renaming, which leaves a mapped one untouched.
        let map = unsafe { Mmap::map(&file) }.map_err(|cause| ModelError::bad_file(path, cause))?;
        let (length, header) = SafeTensors::read_metadata(&map).map_err(|cause| {
            ModelError::bad_file(path, format!("damaged or cut-off safetensors file ({cause})"))
        })?;
        Ok(Self { path: path.into(), map, data_start: size_of::<u64>() + length, header })
    }

    /// Writes tensors, each a name, a shape and its values, with one note in the header.
    ///
    /// There is only one note because several would be written in hash order, and equal tensors
    /// should give equal files.
    pub fn write<'a>(
        path: &Path,
        tensors: impl IntoIterator<Item = (String, Vec<usize>, &'a [f32])>,
        note: (&str, &str),
    ) -> Result<(), ModelError> {
        write_as(path, tensors, note, Dtype::F32, f32::to_le_bytes)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The names of the tensors, in the file's order.
    pub fn names(&self) -> Vec<String> {
        self.header.offset_keys()
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.shape(name).is_some()
    }

    pub(crate) fn shape(&self, name: &str) -> Option<&[usize]> {
        self.header.info(name).map(|info| info.shape.as_slice())
    }

    /// A tensor as it is stored.
    pub(crate) fn bytes(&self, name: &str) -> Option<&[u8]> {
        let (start, end) = self.header.info(name)?.data_offsets;
        Some(&self.map[self.data_start..][start..end])
    }

    /// The header's note under `key`.
    pub fn note(&self, key: &str) -> Option<&str> {
        self.header.metadata().as_ref()?.get(key).map(String::as_str)
    }

    /// Reads a tensor, which must have this shape and only finite values.
    pub fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, ModelError> {
        let (dtype, bytes) = self.find(name, shape)?;
        let values = match dtype {
            Dtype::F32 => decode(bytes, f32::from_le_bytes),
            Dtype::F16 => decode(bytes, |pair| f16::from_le_bytes(pair).to_f32()),
            Dtype::BF16 => decode(bytes, |pair| bf16::from_le_bytes(pair).to_f32()),
            other => {
                let setting = format!("the type {other} of tensor `{name}`");
                return Err(ModelError::unsupported(&self.path, setting));
            }
        };
        self.check_finite(name, values.iter().map(|value| value.is_finite()))?;
        Ok(values)
    }

    /// The same, as it is stored, if that is in bf16.
    pub(crate) fn read_bf16(
        &self,
        name: &str,
        shape: &[usize],
    ) -> Result<Option<&[u8]>, ModelError> {
        let (Dtype::BF16, bytes) = self.find(name, shape)? else { return Ok(None) };
        let values = bytes.as_chunks().0.iter().map(|&pair| bf16::from_le_bytes(pair));
        self.check_finite(name, values.map(bf16::is_finite))?;
        Ok(Some(bytes))
    }

    fn find(&self, name: &str, shape: &[usize]) -> Result<(Dtype, &[u8]), ModelError> {
        let info = self.header.info(name).ok_or_else(|| self.bad_tensor(name, "is missing"))?;
        if info.shape != shape {
            let problem = format!("has shape {:?}, but the model needs {shape:?}", info.shape);
            return Err(self.bad_tensor(name, &problem));
        }
        Ok((info.dtype, &self.map[self.data_start..][info.data_offsets.0..info.data_offsets.1]))
    }

    fn check_finite(&self, name: &str, each: impl Iterator<Item = bool>) -> Result<(), ModelError> {
        // Counting vectorizes, where stopping at the first would not.
        match each.filter(|is_finite| !is_finite).count() {
            0 => Ok(()),
            count => {
                Err(self.bad_tensor(name, &format!("holds {count} values that are not finite")))
            }
        }
    }

    fn bad_tensor(&self, name: &str, problem: &str) -> ModelError {
        ModelError::bad_file(&self.path, format!("tensor `{name}` {problem}"))
    }
}

/// Writes f32 tensors of these names and shapes, holding only one of them at a time.
pub fn write_one_by_one(
    path: &Path,
    shapes: &[(String, Vec<usize>)],
    compute: impl Fn(&str, &[usize]) -> Result<Vec<f32>, ModelError>,
) -> Result<(), ModelError> {
    write_lazily(path, shapes, ("format", "pt"), Dtype::F32, |index| {
        let (name, shape) = &shapes[index];
        Ok(compute(name, shape)?.into_iter().flat_map(f32::to_le_bytes).collect())
    })
}

pub fn write_as<const N: usize>(
    path: &Path,
    tensors: impl IntoIterator<Item = (String, Vec<usize>, impl AsRef<[f32]>)>,
    note: (&str, &str),
    dtype: Dtype,
    encode: impl Fn(f32) -> [u8; N],
) -> Result<(), ModelError> {
    let (shapes, values): (Vec<_>, Vec<_>) =
        tensors.into_iter().map(|(name, shape, values)| ((name, shape), values)).unzip();
    write_lazily(path, &shapes, note, dtype, |index| {
        Ok(values[index].as_ref().iter().flat_map(|&value| encode(value)).collect())
    })
}

/// A tensor whose bytes are made only when its turn comes.
struct Lazy<'a> {
    index: usize,
    dtype: Dtype,
    shape: &'a [usize],
    bytes: &'a dyn Fn(usize) -> Vec<u8>,
}

impl View for Lazy<'_> {
    fn dtype(&self) -> Dtype {
        self.dtype
    }

    fn shape(&self) -> &[usize] {
        self.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        (self.bytes)(self.index).into()
    }

    fn data_len(&self) -> usize {
        self.dtype.bitsize() / 8 * self.shape.iter().product::<usize>()
    }
}

fn write_lazily(
    path: &Path,
    shapes: &[(String, Vec<usize>)],
    (key, note): (&str, &str),
    dtype: Dtype,
    encode: impl Fn(usize) -> Result<Vec<u8>, ModelError>,
) -> Result<(), ModelError> {
    // A view cannot fail, so the first failure is kept for afterwards.
    let failure = OnceCell::new();
    let bytes = &|index| encode(index).map_err(|error| failure.set(error)).unwrap_or_default();
    let views = (shapes.iter().enumerate())
        .map(|(index, (name, shape))| (name, Lazy { index, dtype, shape, bytes }));
    let written = replace(path, |partial| {
        let note = Some([(key.into(), note.into())].into());
        // safetensors writes through a temporary file, which only its owner can read.
        let usual = File::create(partial)?.metadata()?.permissions();
        safetensors::serialize_to_file(views, note, partial).map_err(io::Error::other)?;
        fs::set_permissions(partial, usual)?;
        failure.get().map_or(Ok(()), |_| Err(io::ErrorKind::InvalidData.into()))
    });
    failure.into_inner().map_or(written, Err)
}

fn decode<const N: usize>(bytes: &[u8], value: impl Fn([u8; N]) -> f32) -> Vec<f32> {
    bytes.as_chunks().0.iter().map(|&chunk| value(chunk)).collect()
}
