//! The arithmetic of AdamW, with PyTorch's defaults.

use burn::tensor::Tensor;
use burn::tensor::backend::Backend;

pub const BETA_1: f64 = 0.9;
pub const BETA_2: f64 = 0.999;
pub const EPSILON: f64 = 1e-8;

/// The factors of one step, which are the same for every weight.
#[derive(Clone, Copy)]
pub struct Factors {
    /// On the gradient.
    pub clip: f32,
    /// On the old weight.
    pub kept: f32,
    /// The learning rate, with the correction for the mean's bias.
    pub rate: f32,
    /// The correction for the bias of the mean square.
    pub unbias_square: f32,
}

/// A matrix of weights, and the running means of its gradient and of that squared.
pub struct State<B: Backend> {
    pub weights: Tensor<B, 2>,
    pub mean: Tensor<B, 2>,
    pub mean_square: Tensor<B, 2>,
}

impl<B: Backend> State<B> {
    /// A step in plain tensor operations.
    pub fn step(self, gradient: Tensor<B, 2>, factors: Factors) -> Self {
        let gradient = gradient * factors.clip;
        let mean = self.mean * BETA_1 + gradient.clone() * (1.0 - BETA_1);
        let mean_square = self.mean_square * BETA_2 + gradient.square() * (1.0 - BETA_2);
        let spread = (mean_square.clone() * factors.unbias_square).sqrt() + EPSILON;
        let weights = self.weights * factors.kept - mean.clone() / spread * factors.rate;
        Self { weights, mean, mean_square }
    }
}
