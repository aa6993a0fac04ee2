//! Where a transformer's weights come from: a checkpoint, or training.

use std::collections::HashMap;

use super::parameters::{Parameters, as_matrix};
use crate::checkpoint::Checkpoint;
use crate::kernels::{DeviceOf, Kernels, Matrix, upload};
use crate::{Adapter, ModelError};

/// Gives the tensor of a name and a shape, in f32.
pub type Source<'a, K> = Box<dyn Fn(&str, &[usize]) -> Result<Matrix<K>, ModelError> + 'a>;

pub fn stored<'a, K: Kernels>(
    checkpoint: &'a Checkpoint,
    device: &'a DeviceOf<K>,
) -> Source<'a, K> {
    Box::new(|name, shape| Ok(upload(checkpoint.read(name, shape)?, as_matrix(shape), device)))
}

/// From an adapter that holds all the weights.
pub fn trained<K: Kernels>(adapter: &Adapter, device: &DeviceOf<K>) -> Source<'static, K> {
    let names = adapter.tensors().map(|(name, ..)| name);
    let all: HashMap<_, _> = names.zip(Parameters::<K>::of(adapter, device).0).collect();
    Box::new(move |name, _| {
        all.get(name).cloned().ok_or_else(|| ModelError::Invalid(format!("no `{name}` is trained")))
    })
}
