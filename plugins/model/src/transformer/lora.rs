//! An adapter's weights on the device, arranged for fused linear layers.
//!
//! Where projections are fused, their `A` matrices stand side by side and their `B` matrices on a
//! diagonal, so that the adapter too costs two products however many projections there are.

use burn::tensor::Tensor;

use crate::config::Projection;
use crate::kernels::{DeviceOf, Kernels, Matrix, download, upload};
use crate::{Adapter, LoraSettings};

pub struct Lora<K: Kernels> {
    /// `[inputs, ranks]`
    pub a: Matrix<K>,
    /// `[ranks, outputs]`, already scaled by `alpha / rank`.
    pub b: Matrix<K>,
}

/// Both have the ranks as rows, since a product is fastest when its long side is the columns.
pub struct LoraGradient<K: Kernels> {
    /// `[ranks, inputs]`
    pub a: Matrix<K>,
    /// `[ranks, outputs]`
    pub b: Matrix<K>,
}

/// The part of an adapter that belongs to one fused linear layer.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub adapter: &'a Adapter,
    pub layer: usize,
    pub projections: &'a [Projection],
}

impl Part<'_> {
    pub fn upload<K: Kernels>(self, device: &DeviceOf<K>) -> Lora<K> {
        let ([inputs, ranks, outputs], values) = (self.sizes(), self.adapter.values());
        let (mut a, mut b) = (vec![0.0; inputs * ranks], vec![0.0; ranks * outputs]);
        self.visit_a(|at, rank, input| a[input * ranks + rank] = values[at]);
        let scale = self.scale();
        self.visit_b(|at, rank, output| b[rank * outputs + output] = scale * values[at]);
        Lora { a: upload(a, [inputs, ranks], device), b: upload(b, [ranks, outputs], device) }
    }

    /// Writes the gradient to its places in `out`, which is laid out as the adapter's values are.
    pub fn download<K: Kernels>(self, gradient: LoraGradient<K>, out: &mut [f32]) {
        let ([inputs, _, outputs], scale) = (self.sizes(), self.scale());
        let (a, b) = (download(gradient.a), download(gradient.b));
        self.visit_a(|at, rank, input| out[at] = a[rank * inputs + input]);
        self.visit_b(|at, rank, output| out[at] = scale * b[rank * outputs + output]);
    }

    fn settings(self) -> LoraSettings {
        self.adapter.lora().unwrap_or_default()
    }

    fn scale(self) -> f32 {
        self.settings().alpha / self.settings().rank as f32
    }

    /// Inputs, ranks and outputs of the fused layer.
    fn sizes(self) -> [usize; 3] {
        let rank = self.settings().rank;
        self.projections.iter().fold([0; 3], |[_, ranks, outputs], &projection| {
            let pair = self.adapter.pair(self.layer, projection);
            [pair.a.len() / rank, ranks + rank, outputs + pair.b.len() / rank]
        })
    }

    /// Visits each weight of the `A` matrices: its index in the adapter, fused rank, and input.
    fn visit_a(self, mut visit: impl FnMut(usize, usize, usize)) {
        let (rank, [inputs, ..]) = (self.settings().rank, self.sizes());
        for (index, &projection) in self.projections.iter().enumerate() {
            let rows = self.adapter.pair(self.layer, projection).a.clone().step_by(inputs);
            for (fused_rank, start) in (index * rank..).zip(rows) {
                (0..inputs).for_each(|input| visit(start + input, fused_rank, input));
            }
        }
    }

    /// Visits each weight of the `B` matrices: its index in the adapter, fused rank, and output.
    fn visit_b(self, mut visit: impl FnMut(usize, usize, usize)) {
        let (rank, mut output) = (self.settings().rank, 0);
        for (index, &projection) in self.projections.iter().enumerate() {
            for start in self.adapter.pair(self.layer, projection).b.clone().step_by(rank) {
                (0..rank).for_each(|own| visit(start + own, index * rank + own, output));
                output += 1;
            }
        }
    }
}

impl<K: Kernels> Lora<K> {
    pub fn zero_gradient(&self) -> LoraGradient<K> {
        let [inputs, ranks] = self.a.dims();
        LoraGradient { a: Tensor::zeros([ranks, inputs], &self.a.device()), b: self.b.zeros_like() }
    }
}
