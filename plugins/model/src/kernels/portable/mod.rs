//! The kernels for any Burn back end, in plain tensor operations.

mod attention;

use std::marker::PhantomData;

use burn::tensor::Tensor;
use burn::tensor::backend::Backend;

use super::interface::{CacheOf, HeadWork, Kernels};
use super::layers::Weight;
use super::transfer::indices;

pub struct Portable<B>(PhantomData<B>);

impl<B: Backend> Kernels for Portable<B> {
    type Backend = B;
    type Weight = Tensor<B, 2>;
    type Attention = attention::MaskedAttention<B>;
    type PackedLora = ();

    fn prepare_heads(
        qkv: Tensor<B, 2>,
        work: HeadWork<Self>,
        store: Option<(&Self::Attention, &mut CacheOf<Self>)>,
    ) -> Tensor<B, 2> {
        let qkv = work.apply(qkv);
        store.into_iter().for_each(|(attention, cache)| attention.store(qkv.clone(), cache));
        qkv
    }
}

impl<B: Backend> Weight<B> for Tensor<B, 2> {
    fn new(values: Self) -> Self {
        values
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
