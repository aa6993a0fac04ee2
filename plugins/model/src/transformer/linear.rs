//! A linear layer, with an optional adapter beside it.

use burn::tensor::Tensor;

use super::lora::LoraGradient;
use super::source::Source;
use super::sums::WeightSums;
use crate::config::Projection;
use crate::kernels::{Affine, Kernels, Lora, Matrix, Weight};
use crate::{Config, ModelError};

/// One or more projections of the same input, with their outputs side by side.
pub struct Linear<K: Kernels> {
    weight: K::Weight,
    bias: Option<Matrix<K>>,
    weight_names: Vec<String>,
    bias_names: Vec<String>,
}

impl<K: Kernels> Linear<K> {
    pub fn load(
        source: &Source<K>,
        config: &Config,
        layer: usize,
        projections: &[Projection],
    ) -> Result<Self, ModelError> {
        let (mut weights, mut biases) = (Vec::new(), Vec::new());
        let mut bias_names = Vec::new();
        for projection in projections {
            let (path, shape) = (projection.path(layer), config.shape(*projection));
            weights.push((format!("{path}.weight"), shape));
            if config.has_bias(*projection) {
                let name = bias_names.push_mut(format!("{path}.bias"));
                biases.push(source.tensor(name, &shape[..1])?);
            }
        }
        Ok(Self {
            weight: source.weight(&weights)?,
            bias: (!biases.is_empty()).then(|| K::operand(Tensor::cat(biases, 1))),
            weight_names: weights.into_iter().map(|(name, _)| name).collect(),
            bias_names,
        })
    }

    pub fn with<'a>(&'a self, lora: Option<&'a Lora<K>>) -> Affine<'a, K> {
        Affine { weight: &self.weight, bias: self.bias.as_ref(), lora }
    }

    /// Adds to the gradient of what is trained, and returns the gradient of `x`.
    pub fn backward(
        &self,
        x: Matrix<K>,
        low_rank: Option<Matrix<K>>,
        gradient: Matrix<K>,
        lora: Option<(&Lora<K>, &mut Option<LoraGradient<K>>)>,
        sums: &mut WeightSums<K>,
    ) -> Matrix<K> {
        let Some(((lora, sum), low_rank)) = lora.zip(low_rank) else {
            sums.add_product(&self.weight_names, &gradient, &x);
            if self.bias.is_some() {
                sums.add_rows(&self.bias_names, &gradient, || gradient.clone());
            }
            return self.weight.backward(gradient);
        };
        let [grad_x, grad_low_rank] = K::adapted_backward(gradient.clone(), &self.weight, lora);
        let LoraGradient { a, b } = sum.take().unwrap_or_else(|| LoraGradient::zeros(lora));
        *sum = Some(LoraGradient {
            a: K::add_product(a, grad_low_rank.transpose(), x),
            b: K::add_product(b, low_rank.transpose(), gradient),
        });
        grad_x
    }
}
