//! The kernels for any Burn back end, in plain tensor operations.

mod attention;

use std::marker::PhantomData;

use burn::tensor::Tensor;
use burn::tensor::backend::Backend;

use super::interface::{Kernels, Weight};
use super::transfer::{indices, upload};

pub struct Portable<B>(PhantomData<B>);

impl<B: Backend> Kernels for Portable<B> {
    type Backend = B;
    type Weight = Tensor<B, 2>;
    type Attention = attention::MaskedAttention<B>;
}

impl<B: Backend> Weight<B> for Tensor<B, 2> {
    fn new(values: Vec<f32>, shape: [usize; 2], device: &B::Device) -> Self {
        upload(values, shape, device)
    }

    fn forward(&self, x: Self) -> Self {
        x.matmul(self.clone().transpose())
    }

    fn backward(&self, gradient: Self) -> Self {
        gradient.matmul(self.clone())
    }

    fn rows(&self, rows: &[usize]) -> Self {
        self.clone().select(0, indices(rows.iter().copied(), &self.device()))
    }
}
