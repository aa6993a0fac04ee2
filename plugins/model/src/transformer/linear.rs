//! A linear layer, with an optional adapter beside it.

use super::lora::{Lora, LoraGradient};
use super::sums::WeightSums;
use crate::checkpoint::Tensors;
use crate::config::Projection;
use crate::kernels::{DeviceOf, Kernels, Matrix, Weight, upload};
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
        checkpoint: &dyn Tensors,
        config: &Config,
        layer: usize,
        projections: &[Projection],
        device: &DeviceOf<K>,
    ) -> Result<Self, ModelError> {
        let (mut weight, mut bias) = (Vec::new(), Vec::new());
        let (mut weight_names, mut bias_names) = (Vec::new(), Vec::new());
        for projection in projections {
            let (path, shape) = (projection.path(layer), config.shape(*projection));
            weight
                .extend(checkpoint.read(weight_names.push_mut(format!("{path}.weight")), &shape)?);
            if config.has_bias(*projection) {
                bias.extend(
                    checkpoint.read(bias_names.push_mut(format!("{path}.bias")), &shape[..1])?,
                );
            }
        }
        let [_, inputs] = config.shape(projections[0]);
        let outputs = weight.len() / inputs;
        Ok(Self {
            weight: K::Weight::new(weight, [outputs, inputs], device),
            bias: (!bias.is_empty()).then(|| upload(bias, [1, outputs], device)),
            weight_names,
            bias_names,
        })
    }

    /// The output, and the adapter's `x·A`, which is small and worth keeping for its gradient.
    pub fn forward(&self, x: Matrix<K>, lora: Option<&Lora<K>>) -> (Matrix<K>, Option<Matrix<K>>) {
        let mut y = self.weight.forward(x.clone());
        if let Some(bias) = &self.bias {
            y = y + bias.clone();
        }
        let Some(lora) = lora else { return (y, None) };
        let low_rank = K::product(x, lora.a.clone());
        (K::add_product(y, low_rank.clone(), lora.b.clone()), Some(low_rank))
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
        let Some((lora, sum)) = lora else {
            sums.add_product(&self.weight_names, &gradient, &x);
            if self.bias.is_some() {
                sums.add_rows(&self.bias_names, &gradient, || gradient.clone());
            }
            return self.weight.backward(gradient);
        };
        let low_rank = low_rank.unwrap_or_else(|| K::product(x.clone(), lora.a.clone()));
        let grad_low_rank = K::product(gradient.clone(), lora.b.clone().transpose());
        let LoraGradient { a, b } = sum.take().unwrap_or_else(|| lora.zero_gradient());
        *sum = Some(LoraGradient {
            a: K::add_product(a, grad_low_rank.clone().transpose(), x),
            b: K::add_product(b, low_rank.transpose(), gradient.clone()),
        });
        K::add_product(self.weight.backward(gradient), grad_low_rank, lora.a.clone().transpose())
    }
}
