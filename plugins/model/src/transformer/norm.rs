//! Root-mean-square normalisation.

use crate::checkpoint::Checkpoint;
use crate::kernels::{DeviceOf, Kernels, Matrix, upload};
use crate::{Config, ModelError};

/// Normalises each run of `width` values: a whole row, or each head within it.
pub struct Norm<K: Kernels> {
    gain: Matrix<K>,
    epsilon: f32,
}

impl<K: Kernels> Norm<K> {
    pub fn load(
        checkpoint: &Checkpoint,
        path: &str,
        width: usize,
        config: &Config,
        device: &DeviceOf<K>,
    ) -> Result<Self, ModelError> {
        let gain = checkpoint.read(&format!("{path}.weight"), &[width])?;
        Ok(Self { gain: upload(gain, [1, width], device), epsilon: config.norm_epsilon })
    }

    pub fn forward(&self, x: Matrix<K>) -> Matrix<K> {
        let shape = x.dims();
        K::rms_norm(self.runs(x), self.gain.clone(), self.epsilon).reshape(shape)
    }

    pub fn backward(&self, x: Matrix<K>, gradient: Matrix<K>) -> Matrix<K> {
        let shape = x.dims();
        K::rms_norm_backward(self.runs(x), self.gain.clone(), self.epsilon, self.runs(gradient))
            .reshape(shape)
    }

    fn runs(&self, x: Matrix<K>) -> Matrix<K> {
        x.reshape([-1, self.gain.dims()[1] as i32])
    }
}
