//! The gradient of the model's own weights, when all of them are trained.

use std::collections::BTreeMap;

use burn::tensor::{IndexingUpdateOp::Add, Tensor};

use super::parameters::Parameters;
use crate::Adapter;
use crate::kernels::{Kernels, Matrix, indices};

/// Running sums of gradients. A fused layer has one sum for several tensors, so the key is a list
/// of their names. If the weights are frozen this is `None`, and nothing is computed.
pub struct WeightSums<K: Kernels>(Option<BTreeMap<Vec<String>, Matrix<K>>>);

impl<K: Kernels> WeightSums<K> {
    pub fn new(wanted: bool) -> Self {
        Self(wanted.then(BTreeMap::new))
    }

    /// Adds the gradient of a weight matrix, from its input `x` and the `gradient` of its output.
    pub fn add_product(&mut self, names: &[String], gradient: &Matrix<K>, x: &Matrix<K>) {
        self.change(names, [gradient.dims()[1], x.dims()[1]], x, |sum| {
            K::add_product(sum, gradient.clone().transpose(), x.clone())
        });
    }

    /// Adds the gradient of a bias or a gain. `each` computes it row by row, in the shape of `like`.
    pub fn add_rows(
        &mut self,
        names: &[String],
        like: &Matrix<K>,
        each: impl FnOnce() -> Matrix<K>,
    ) {
        let [rows, width] = like.dims();
        self.change(names, [1, width], like, |sum| {
            K::add_product(sum, Tensor::ones([1, rows], &like.device()), each())
        });
    }

    /// Adds the gradient of an embedding table with `rows` rows, in which `tokens` were looked up.
    pub fn add_lookup(
        &mut self,
        name: &str,
        rows: usize,
        tokens: Vec<usize>,
        gradient: &Matrix<K>,
    ) {
        self.change(&[name.to_owned()], [rows, gradient.dims()[1]], gradient, |sum| {
            sum.select_assign(0, indices(tokens, &gradient.device()), gradient.clone(), Add)
        });
    }

    fn change(
        &mut self,
        names: &[String],
        shape: [usize; 2],
        near: &Matrix<K>,
        add: impl FnOnce(Matrix<K>) -> Matrix<K>,
    ) {
        if let Some(sums) = &mut self.0 {
            let sum = sums.remove(names).unwrap_or_else(|| Tensor::zeros(shape, &near.device()));
            sums.insert(names.to_vec(), add(sum));
        }
    }

    /// The sums, cut into the tensors of `adapter`.
    pub fn into_parameters(self, adapter: &Adapter) -> Parameters<K> {
        let shapes: BTreeMap<_, _> =
            adapter.tensors().map(|(name, shape, _)| (name, shape)).collect();
        let mut parts = BTreeMap::new();
        for (names, sum) in self.0.into_iter().flatten() {
            // Fused weights lie one below the other, and fused biases side by side.
            let (axis, mut start) = (2 - shapes[&names[0]].len(), 0);
            for name in names {
                let length = shapes[&name][0];
                parts.insert(name, sum.clone().narrow(axis, start, length));
                start += length;
            }
        }
        let parts = adapter.tensors().map(|(name, ..)| parts.remove(&name));
        Parameters(parts.map(|part| part.expect("a batch reaches every weight")).collect())
    }
}
