//! Frozen weights in bf16, multiplied on tensor cores by Burn's kernel, with sums in f32.

use burn::tensor::{DType, Tensor as BurnTensor, TensorData};
use burn_cubecl::CubeRuntime;
use burn_cubecl::kernel::matmul::{MatmulStrategy, matmul};
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;
use half::bf16;

use super::launch::{Buffer, element, elements, threads};
use super::matrix::{Backend, Matrix};
use crate::kernels::interface::Weight;
use crate::kernels::transfer::indices;

/// Burn compiles a kernel for each kind of shape, so rows are padded to a multiple of this.
const ROW_STEP: usize = 128;

pub struct HalfWeight<R: CubeRuntime>(Matrix<R>);

impl<R: CubeRuntime> Weight<Backend<R>> for HalfWeight<R> {
    fn new(values: Vec<f32>, shape: [usize; 2], device: &R::Device) -> Self {
        let values = TensorData::new(values.into_iter().map(bf16::from_f32).collect(), shape);
        Self(BurnTensor::from_data(values, (device, DType::BF16)))
    }

    fn forward(&self, x: Matrix<R>) -> Matrix<R> {
        product(x, self.0.clone().transpose())
    }

    fn backward(&self, gradient: Matrix<R>) -> Matrix<R> {
        product(gradient, self.0.clone())
    }

    fn rows(&self, rows: &[usize]) -> Matrix<R> {
        self.0.clone().select(0, indices(rows.iter().copied(), &self.0.device())).cast(DType::F32)
    }
}

fn product<R: CubeRuntime>(x: Matrix<R>, weight: Matrix<R>) -> Matrix<R> {
    let (x, weight) = (Buffer::of(x), Buffer::strided(weight));
    let ([rows, depth], [_, width]) = (x.dims(), weight.dims());
    let padded = rows.next_multiple_of(ROW_STEP);
    let (half, out) = (x.blank_of(DType::BF16, padded, depth), x.blank(padded, width));
    round_to_bf16::launch(x.client(), elements(padded * depth), threads(), x.arg(), half.arg());
    // Autotuning would compile dozens of kernels for each shape, which takes minutes.
    let strategy = MatmulStrategy::Cube;
    let CubeTensor { client, device, handle, .. } =
        matmul(half.0, weight.0, Some(out.0), strategy, DType::F32)
            .expect("Burn falls back to a kernel that takes every shape");
    let shape = [rows, width].into();
    Buffer(CubeTensor::new_contiguous(client, device, shape, handle, DType::F32)).into_matrix()
}

/// Rounds to bf16, and fills the padding rows with zeros.
#[cube(launch)]
fn round_to_bf16(x: &Tensor<f32>, out: &mut Tensor<bf16>) {
    let (index, width) = (element(), x.shape(1));
    if index < out.len() {
        let mut value = 0.0f32;
        if index < x.len() {
            value = x[index / width * x.stride(0) + index % width];
        }
        out[index] = bf16::cast_from(value);
    }
}
