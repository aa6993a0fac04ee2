//! Burn's back end for a CubeCL runtime, and its matrices.

use burn::tensor::{DType, Tensor};
use burn_cubecl::CubeBackend;

pub type Backend<R> = CubeBackend<R, f32, i32, u32>;
pub type Matrix<R> = Tensor<Backend<R>, 2>;

pub const fn activation_type(is_half: bool) -> DType {
    if is_half { DType::BF16 } else { DType::F32 }
}
