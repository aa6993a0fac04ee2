//! The two parts of a layer that each device lays out in its own way.

use burn::tensor::Tensor;
use burn::tensor::backend::Backend;

use super::transfer::{upload, widen};
use crate::config::Heads;
use crate::tree::{PrefixTree, Slot};

/// A frozen matrix, in whatever form the device multiplies by fastest.
pub trait Weight<B: Backend>: Sized + Send + Sync {
    /// From `[outputs, inputs]` values.
    fn new(values: Tensor<B, 2>) -> Self;

    /// The same, from bf16 values as a checkpoint stores them.
    fn from_bf16(bytes: Vec<u8>, shape: [usize; 2], device: &B::Device) -> Self {
        Self::new(upload(widen(&bytes), shape, device))
    }

    /// `x · Wᵀ`.
    fn forward(&self, x: Tensor<B, 2>) -> Tensor<B, 2>;

    /// The same, in f32 whatever the activations are in.
    fn logits(&self, x: Tensor<B, 2>) -> Tensor<B, 2> {
        self.forward(x)
    }

    /// `gradient · W`.
    fn backward(&self, gradient: Tensor<B, 2>) -> Tensor<B, 2>;

    /// The given rows of `W`, in f32: an embedding lookup.
    fn rows(&self, rows: &[usize]) -> Tensor<B, 2>;
}

/// Attention in which each of some nodes of a prefix tree sees itself and its ancestors, or the
/// last `window` of those. It is planned once for all layers with that window.
pub trait Attention<B: Backend> {
    /// One layer's keys and values, by slot.
    type Cache: Default + Send + Sync;
    /// What the backward pass needs of the forward pass.
    type Saved: Send;

    /// The bytes of one value in the cache.
    const CACHED_BYTES: usize;

    fn plan(
        tree: &PrefixTree,
        rows: &[Slot],
        heads: Heads,
        window: Option<usize>,
        device: &B::Device,
    ) -> Self;

    /// Makes room for so many `slots`. A cache that grows slot by slot needs none.
    fn reserve(_cache: &mut Self::Cache, _slots: usize, _heads: Heads, _device: &B::Device) {}

    /// Without a cache that holds them, the rows must be the whole tree in depth-first slot order.
    fn forward(
        &self,
        qkv: Tensor<B, 2>,
        cache: Option<&Self::Cache>,
    ) -> (Tensor<B, 2>, Self::Saved);

    /// The gradient of `qkv`, for a forward pass without a cache.
    fn backward(
        &self,
        qkv: Tensor<B, 2>,
        saved: Self::Saved,
        gradient: Tensor<B, 2>,
    ) -> Tensor<B, 2>;
}
