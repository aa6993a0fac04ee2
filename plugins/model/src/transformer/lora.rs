//! An adapter's weights on the device, arranged for fused linear layers.
//!
//! Where projections are fused, their `A` matrices stand side by side and their `B` matrices on a
//! diagonal, so that the adapter too costs two products however many projections there are.

use burn::tensor::{DType, Tensor, s};

use super::parameters::Parameters;
use crate::kernels::{Kernels, Lora, Matrix};
use crate::{Config, LoraSettings};

/// One value for each of a block's linear layers, in the order in which they are used.
pub type PerLinear<T> = [T; 4];

/// Both have the ranks as rows, since a product is fastest when its long side is the columns.
pub struct LoraGradient<K: Kernels> {
    /// `[ranks, inputs]`
    pub a: Matrix<K>,
    /// `[ranks, outputs]`
    pub b: Matrix<K>,
}

/// The adapter's part in each linear layer of each block.
pub fn fuse<K: Kernels>(
    Parameters(matrices): &Parameters<K>,
    config: &Config,
    LoraSettings { rank, alpha }: LoraSettings,
) -> Vec<PerLinear<Lora<K>>> {
    let mut pairs = matrices.as_chunks().0.iter().cloned();
    let mut next = |count: usize| {
        let (a, b): (Vec<_>, Vec<_>) = pairs.by_ref().take(count).map(<(_, _)>::from).unzip();
        let outputs: usize = b.iter().map(|b: &Matrix<K>| b.dims()[0]).sum();
        let (mut diagonal, mut start) = (Tensor::zeros([count * rank, outputs], &b[0].device()), 0);
        for (index, b) in b.into_iter().enumerate() {
            let columns = start..start + b.dims()[0];
            start = columns.end;
            diagonal =
                diagonal.slice_assign(s![index * rank..(index + 1) * rank, columns], b.transpose());
        }
        let (a, b) = (Tensor::cat(a, 0).transpose(), diagonal * (alpha / rank as f32));
        Lora { a: K::operand(a), b: K::operand(b), packed: Default::default() }
    };
    (0..config.layers).map(|_| config.layout.fused.map(|fused| next(fused.len()))).collect()
}

/// The reverse of [`fuse`], for a gradient.
pub fn unfuse<K: Kernels>(
    gradients: Vec<PerLinear<LoraGradient<K>>>,
    config: &Config,
    LoraSettings { rank, alpha }: LoraSettings,
) -> Parameters<K> {
    let mut matrices = Vec::new();
    for (LoraGradient { a, b }, fused) in
        gradients.into_iter().flat_map(|block| block.into_iter().zip(config.layout.fused))
    {
        let (b, mut start) = (b * (alpha / rank as f32), 0);
        for (index, &projection) in fused.iter().enumerate() {
            let ranks = index * rank..(index + 1) * rank;
            let columns = start..start + config.shape(projection)[0];
            start = columns.end;
            matrices.push(a.clone().slice(s![ranks.clone()]));
            matrices.push(b.clone().slice(s![ranks, columns]).transpose());
        }
    }
    Parameters(matrices)
}

impl<K: Kernels> LoraGradient<K> {
    pub fn zeros(lora: &Lora<K>) -> Self {
        let ([inputs, ranks], [_, outputs]) = (lora.a.dims(), lora.b.dims());
        let zeros = |width| Tensor::zeros([ranks, width], (&lora.a.device(), DType::F32));
        Self { a: zeros(inputs), b: zeros(outputs) }
    }
}
