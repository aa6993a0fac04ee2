//! Root-mean-square normalisation.

use super::sums::WeightSums;
use crate::checkpoint::Tensors;
use crate::kernels::{DeviceOf, Kernels, Matrix, upload};
use crate::{Config, ModelError};

/// Normalises each run of `width` values: a whole row, or each head within it.
pub struct Norm<K: Kernels> {
    name: [String; 1],
    gain: Matrix<K>,
    epsilon: f32,
    /// A constant factor on the output, which is a part of `gain`.
    factor: f32,
}

impl<K: Kernels> Norm<K> {
    pub fn load(
        checkpoint: &dyn Tensors,
        path: &str,
        width: usize,
        config: &Config,
        device: &DeviceOf<K>,
    ) -> Result<Self, ModelError> {
        let name = [format!("{path}.weight")];
        let mut gain = checkpoint.read(&name[0], &[width])?;
        gain.iter_mut().for_each(|gain| *gain += config.layout.gain_offset);
        Ok(Self {
            name,
            gain: upload(gain, [1, width], device),
            epsilon: config.norm_epsilon,
            factor: 1.0,
        })
    }

    /// The same, with its output multiplied by `factor`.
    pub fn times(self, factor: f32) -> Self {
        Self { gain: self.gain * factor, factor, ..self }
    }

    pub fn forward(&self, x: Matrix<K>) -> Matrix<K> {
        let shape = x.dims();
        K::rms_norm(self.runs(x), self.gain.clone(), self.epsilon).reshape(shape)
    }

    pub fn backward(
        &self,
        x: Matrix<K>,
        gradient: Matrix<K>,
        sums: &mut WeightSums<K>,
    ) -> Matrix<K> {
        let shape = x.dims();
        let (x, gradient) = (self.runs(x), self.runs(gradient));
        sums.add_rows(&self.name, &x, || {
            K::rms_norm(x.clone(), self.gain.full_like(self.factor), self.epsilon)
                * gradient.clone()
        });
        K::rms_norm_backward(x, self.gain.clone(), self.epsilon, gradient).reshape(shape)
    }

    fn runs(&self, x: Matrix<K>) -> Matrix<K> {
        x.reshape([-1, self.gain.dims()[1] as i32])
    }
}
