//! Values in the shape of an adapter, on a device: weights, a gradient, or a moment of AdamW.

use std::any::Any;

use burn::tensor::Transaction;

use crate::adapter::Resident;
use crate::kernels::{DeviceOf, Kernels, Matrix, upload};
use crate::{Adapter, ModelError};

/// A matrix for each of [`Adapter::tensors`].
pub struct Parameters<K: Kernels>(pub Vec<Matrix<K>>);

/// A gain or a bias is a matrix of one row.
pub fn as_matrix(shape: &[usize]) -> [usize; 2] {
    [shape[..shape.len() - 1].iter().product(), shape[shape.len() - 1]]
}

impl<K: Kernels> Parameters<K> {
    /// The values of `adapter`, which do not pass through the host if they are on such a device.
    pub fn of(adapter: &Adapter, device: &DeviceOf<K>) -> Result<Self, ModelError> {
        let resident = adapter.resident().and_then(|any| (any as &dyn Any).downcast_ref::<Self>());
        if let Some(Self(matrices)) = resident {
            let copies = matrices.iter().map(|matrix| matrix.clone().to_device(device));
            return Ok(Self(copies.collect()));
        }
        let tensors = adapter.views()?;
        let copies = tensors.map(|(_, shape, all)| upload(all.to_vec(), as_matrix(&shape), device));
        Ok(Self(copies.collect()))
    }
}

impl<K: Kernels> Resident for Parameters<K> {
    fn download(&self) -> Result<Vec<f32>, ModelError> {
        let count = self.0.iter().map(|matrix| matrix.shape().num_elements()).sum();
        let mut values = Vec::with_capacity(count);
        // A few at a time: one by one is slow, and all at once holds the values twice.
        for some in self.0.chunks(32) {
            let all = || some.iter().cloned().fold(Transaction::default(), Transaction::register);
            for data in K::enter(&some[0].device(), || all().execute())? {
                values.extend_from_slice(data.as_slice().expect("parameters are in f32"));
            }
        }
        Ok(values)
    }
}
