//! What surrounds attention, and likewise the MLP: norms, a multiplier and the residual stream.

use super::norm::Norm;
use super::sums::WeightSums;
use crate::kernels::{Kernels, Matrix};

pub struct Residual<K: Kernels> {
    pub input_norm: Option<Norm<K>>,
    pub output_norm: Option<Norm<K>>,
    pub multiplier: f32,
}

/// `x` times `factor`, which is 1 in most models.
pub fn scaled<K: Kernels>(x: Matrix<K>, factor: f32) -> Matrix<K> {
    if factor == 1.0 { x } else { x * factor }
}

impl<K: Kernels> Residual<K> {
    /// What the layer reads of the `stream`.
    pub fn input(&self, stream: &Matrix<K>) -> Matrix<K> {
        self.input_norm.iter().fold(stream.clone(), |x, norm| norm.forward(x))
    }

    /// The stream with the layer's `output` added, and that output if the backward pass needs it.
    pub fn add(&self, stream: &Matrix<K>, output: Matrix<K>) -> (Matrix<K>, Option<Matrix<K>>) {
        let kept = self.output_norm.as_ref().map(|_| output.clone());
        let normed = self.output_norm.iter().fold(output, |x, norm| norm.forward(x));
        (scaled::<K>(normed, self.multiplier) + stream.clone(), kept)
    }

    /// The gradient of the layer's output, from that of the stream after it.
    pub fn grad_output(
        &self,
        kept: Option<Matrix<K>>,
        grad_stream: &Matrix<K>,
        sums: &mut WeightSums<K>,
    ) -> Matrix<K> {
        let gradient = scaled::<K>(grad_stream.clone(), self.multiplier);
        match self.output_norm.as_ref().zip(kept) {
            Some((norm, output)) => norm.backward(output, gradient, sums),
            None => gradient,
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
            None => grad_input,
        }
    }
}
