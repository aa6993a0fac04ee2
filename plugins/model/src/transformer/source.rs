//! Where a transformer's weights come from: a checkpoint, or training.

use std::collections::HashMap;

use burn::tensor::Tensor;

use super::parameters::{Parameters, as_matrix};
use crate::checkpoint::Checkpoint;
use crate::kernels::{DeviceOf, Kernels, Matrix, Weight, upload};
use crate::{Adapter, ModelError};

pub enum Source<'a, K: Kernels> {
    Stored(&'a Checkpoint, &'a DeviceOf<K>),
    Trained(HashMap<String, Matrix<K>>),
}

impl<K: Kernels> Source<'_, K> {
    /// From an adapter that holds all the weights.
    pub fn trained(adapter: &Adapter, device: &DeviceOf<K>) -> Result<Self, ModelError> {
        let names = adapter.tensors().map(|(name, ..)| name);
        Ok(Self::Trained(names.zip(Parameters::<K>::of(adapter, device)?.0).collect()))
    }

    /// The tensor of a name and a shape, in f32.
    pub fn tensor(&self, name: &str, shape: &[usize]) -> Result<Matrix<K>, ModelError> {
        match self {
            Self::Stored(checkpoint, device) => {
                Ok(upload(checkpoint.read(name, shape)?, as_matrix(shape), *device))
            }
            Self::Trained(all) => {
                let missing = || ModelError::Invalid(format!("no `{name}` is trained"));
                all.get(name).cloned().ok_or_else(missing)
            }
        }
    }

    /// The matrices of these names and shapes, one below the other.
    pub fn weight(&self, parts: &[(String, [usize; 2])]) -> Result<K::Weight, ModelError> {
        let through_f32 = || {
            let matrices = parts.iter().map(|(name, shape)| self.tensor(name, shape));
            Ok(K::Weight::new(Tensor::cat(matrices.collect::<Result<_, _>>()?, 0)))
        };
        let Self::Stored(checkpoint, device) = self else { return through_f32() };
        let stored = parts.iter().map(|(name, shape)| checkpoint.read_bf16(name, shape));
        let stored: Option<Vec<&[u8]>> = stored.collect::<Result<_, _>>()?;
        let shape = [parts.iter().map(|(_, [rows, _])| rows).sum(), parts[0].1[1]];
        K::long_lived(device, || match stored {
            Some(bytes) => Ok(K::Weight::from_bf16(bytes.concat(), shape, device)),
            None => through_f32(),
        })
    }
}
