//! Burn's back end for a CubeCL runtime, and its matrices.

use burn::tensor::Tensor;
use burn_cubecl::CubeBackend;

pub type Backend<R> = CubeBackend<R, f32, i32, u32>;
pub type Matrix<R> = Tensor<Backend<R>, 2>;
