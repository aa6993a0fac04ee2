//! What surrounds attention, and likewise the MLP: norms, a multiplier and the residual stream.

use burn::tensor::DType;

use super::norm::Norm;
use super::sums::WeightSums;
use crate::kernels::{Gain, Joint, Kernels, Matrix, Stream, scaled};

pub struct Residual<K: Kernels> {
    pub input_norm: Option<Norm<K>>,
    pub output_norm: Option<Norm<K>>,
    pub multiplier: f32,
}

impl<K: Kernels> Residual<K> {
    pub fn input_gain(&self) -> Option<&Gain<K>> {
        self.input_norm.as_ref().map(|norm| &norm.gain)
    }

    /// The stream as it enters the layer.
    pub fn enter(&self, values: Matrix<K>) -> Stream<K> {
        Stream::new(values, self.input_gain())
    }

    /// The `stream` with the layer's `output` added, ready for the layer that has `next_norm`.
    pub fn add(
        &self,
        stream: Matrix<K>,
        output: Matrix<K>,
        next_norm: Option<&Gain<K>>,
    ) -> Stream<K> {
        let output_norm = self.output_norm.as_ref().map(|norm| &norm.gain);
        K::join(stream, output, Joint { output_norm, multiplier: self.multiplier, next_norm })
    }

    /// The layer's `output`, if the backward pass needs it.
    pub fn keep(&self, output: &Matrix<K>) -> Option<Matrix<K>> {
        self.output_norm.as_ref().map(|_| output.clone())
    }

    /// The gradient of the layer's output, from that of the stream after it.
    pub fn grad_output(
        &self,
        kept: Option<Matrix<K>>,
        grad_stream: &Matrix<K>,
        sums: &mut WeightSums<K>,
    ) -> Matrix<K> {
        let gradient = scaled(grad_stream.clone(), self.multiplier);
        match self.output_norm.as_ref().zip(kept) {
            Some((norm, output)) => norm.backward(output, gradient, sums),
            None => K::operand(gradient),
        }
    }

    /// The part of the gradient of the `stream` before the layer that comes through its input.
    pub fn through_input(
        &self,
        stream: Matrix<K>,
        grad_input: Matrix<K>,
        sums: &mut WeightSums<K>,
    ) -> Matrix<K> {
        match &self.input_norm {
            Some(norm) => norm.backward(stream, grad_input, sums),
            None => grad_input.cast(DType::F32),
        }
    }
}
