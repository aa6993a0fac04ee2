//! Copies values to a device's tensors and back.

use burn::tensor::backend::Backend;
use burn::tensor::{Int, Tensor, TensorData};

pub fn indices<B: Backend>(
    indices: impl IntoIterator<Item = usize>,
    device: &B::Device,
) -> Tensor<B, 1, Int> {
    let indices: Vec<i32> = indices.into_iter().map(|index| index as i32).collect();
    Tensor::from_ints(indices.as_slice(), device)
}

pub fn upload<B: Backend, const D: usize>(
    values: Vec<f32>,
    shape: [usize; D],
    device: &B::Device,
) -> Tensor<B, D> {
    Tensor::from_data(TensorData::new(values, shape), device)
}

pub fn download<B: Backend, const D: usize>(tensor: Tensor<B, D>) -> Vec<f32> {
    tensor.into_data().into_vec().expect("every tensor is made from f32 values")
}

/// Stored bf16 values as f32.
pub fn widen(bytes: &[u8]) -> Vec<f32> {
    bytes.as_chunks().0.iter().map(|&pair| widen_one(pair)).collect()
}

pub fn widen_one([low, high]: [u8; 2]) -> f32 {
    f32::from_le_bytes([0, 0, low, high])
}
