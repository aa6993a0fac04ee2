//! Root-mean-square normalisation.

use burn::tensor::DType;

use super::source::Source;
use super::sums::WeightSums;
use crate::kernels::{Gain, Kernels, Matrix};
use crate::{Config, ModelError};

pub struct Norm<K: Kernels> {
    name: [String; 1],
    pub gain: Gain<K>,
    /// A constant factor on the output, which is a part of `gain`.
    factor: f32,
}

impl<K: Kernels> Norm<K> {
    pub fn load(
        source: &Source<K>,
        path: &str,
        width: usize,
        config: &Config,
    ) -> Result<Self, ModelError> {
        let name = [format!("{path}.weight")];
        let values = source.tensor(&name[0], &[width])? + config.layout.gain_offset;
        Ok(Self { name, gain: Gain { values, epsilon: config.norm_epsilon }, factor: 1.0 })
    }

    /// The same, with its output multiplied by `factor`.
    pub fn times(self, factor: f32) -> Self {
        Self { gain: Gain { values: self.gain.values * factor, ..self.gain }, factor, ..self }
    }

    pub fn backward(
        &self,
        x: Matrix<K>,
        gradient: Matrix<K>,
        sums: &mut WeightSums<K>,
    ) -> Matrix<K> {
        let (shape, Gain { values, epsilon }) = (x.dims(), &self.gain);
        let (x, gradient) = (self.gain.runs(x), self.gain.runs(gradient));
        sums.add_rows(&self.name, &x, || {
            K::rms_norm(x.clone(), values.full_like(self.factor), *epsilon).cast(DType::F32)
                * gradient.clone().cast(DType::F32)
        });
        K::rms_norm_backward(x, values.clone(), *epsilon, gradient).reshape(shape)
    }
}
