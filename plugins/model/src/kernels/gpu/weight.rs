//! A frozen matrix on a GPU.

use burn::tensor::DType;
use burn_cubecl::CubeRuntime;

use super::buffer::Buffer;
use super::matrix::{Backend, Matrix, activation_type};
use super::product::product;
use crate::kernels::layers::Weight;
use crate::kernels::transfer::{indices, upload, widen};

/// `[outputs, inputs]`, in the type of the activations.
pub struct GpuWeight<R: CubeRuntime, const HALF: bool>(pub Buffer<R>);

impl<R: CubeRuntime, const HALF: bool> GpuWeight<R, HALF> {
    const TYPE: DType = activation_type(HALF);

    fn matrix(&self) -> Matrix<R> {
        self.0.clone().into_matrix()
    }
}

impl<R: CubeRuntime, const HALF: bool> Weight<Backend<R>> for GpuWeight<R, HALF> {
    fn new(values: Matrix<R>) -> Self {
        Self(Buffer::in_type(values, Self::TYPE))
    }

    fn from_bf16(bytes: Vec<u8>, shape: [usize; 2], device: &R::Device) -> Self {
        if HALF {
            Self(Buffer::from_bf16(device, bytes, shape))
        } else {
            Self::new(upload(widen(&bytes), shape, device))
        }
    }

    fn forward(&self, x: Matrix<R>) -> Matrix<R> {
        product(x, self.matrix().transpose(), Self::TYPE, Self::TYPE)
    }

    fn logits(&self, x: Matrix<R>) -> Matrix<R> {
        product(x, self.matrix().transpose(), Self::TYPE, DType::F32)
    }

    fn backward(&self, gradient: Matrix<R>) -> Matrix<R> {
        product(gradient, self.matrix(), Self::TYPE, Self::TYPE)
    }

    fn rows(&self, rows: &[usize]) -> Matrix<R> {
        let selected = self.matrix().select(0, indices(rows.iter().copied(), self.0.device()));
        Buffer::in_type(selected, DType::F32).into_matrix()
    }
}
