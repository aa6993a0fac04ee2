//! The gradient with respect to the input's tokens, each taken as a one-hot vector.

use std::ops::Range;

use burn::tensor::{DType, IndexingUpdateOp, Tensor};

use super::chunk::Chunk;
use super::lora::PerLinear;
use super::stack::Transformer;
use super::sums::WeightSums;
use crate::batch::Batch;
use crate::kernels::{Kernels, Lora, Matrix, Weight, indices, scaled};

impl<K: Kernels> Transformer<K> {
    /// For each of the nodes `span`, a row over the vocabulary: the gradient of the sum of all the
    /// log-probabilities that `batch` reads out.
    pub(super) fn one_hot_gradient(
        &self,
        loras: &[PerLinear<Lora<K>>],
        batch: &Batch,
        span: Range<usize>,
    ) -> Matrix<K> {
        let (tree, mut frozen) = (&batch.tree, WeightSums::new(false));
        let (mut stream, rows) = self.embed(tree, &Vec::from_iter(0..tree.len()));
        let mut traces = Vec::new();
        for (layer, block) in self.blocks.iter().enumerate() {
            let (lora, next_norm) = (loras.get(layer), self.norm_after(layer));
            let trace;
            (stream, trace) = block.forward(stream, &rows, lora, next_norm);
            traces.push(trace);
        }

        let mut gradient = Tensor::zeros(stream.input.dims(), &self.device);
        for chunk in Chunk::all::<K>(batch) {
            let (_, probabilities) =
                chunk.score::<K>(self.head(), chunk.rows_of::<K>(&stream.input));
            let ones = Tensor::ones([chunk.picks.len(), 1], &self.device);
            let grad_logits =
                K::score_backward(probabilities, &chunk.temperatures, &chunk.picks, ones);
            let grad_rows = self.head().backward(grad_logits).cast(DType::F32);
            let slots = indices(chunk.slots, &self.device);
            gradient = gradient.select_assign(0, slots, grad_rows, IndexingUpdateOp::Add);
        }
        gradient = self.norm.backward(stream.values, gradient, &mut frozen);
        for (layer, trace) in traces.into_iter().enumerate().rev() {
            let (block, lora) = (&self.blocks[layer], loras.get(layer));
            gradient =
                block.backward(trace, gradient, &rows, lora, &mut Default::default(), &mut frozen);
        }
        let of_span = gradient.select(0, indices(span, &self.device));
        self.embedding
            .logits(scaled(of_span, self.config.multipliers.embedding).cast(K::ACTIVATION))
    }
}
