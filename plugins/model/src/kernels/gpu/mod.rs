//! The kernels for GPUs, written once in CubeCL and compiled for CUDA or WebGPU at run time.
//!
//! A small model's step is bound by the number of launches, so each operation of [`Kernels`] is one
//! launch, or a few. No kernel depends on a size, so each is compiled once, and none uses atomics,
//! so the same work gives the same bits.

mod attention;
mod distribution;
#[cfg(feature = "cuda")]
mod half_weight;
mod launch;
mod matrix;
mod product;
mod rows;

use std::marker::PhantomData;

use burn::tensor::StreamId;
use burn_cubecl::CubeRuntime;

#[cfg(feature = "cuda")]
pub use self::half_weight::HalfWeight;
use self::matrix::{Backend, Matrix};
pub use self::product::FullWeight;
use super::interface::{Kernels, Weight};
use super::tokens::{Draw, Drawn, Pick, TokenScore};
use crate::config::Heads;

/// The runtime `R`, with frozen weights of the kind `W`. All else is computed in f32.
pub struct Gpu<R, W>(PhantomData<(R, W)>);

impl<R: CubeRuntime, W: Weight<Backend<R>> + 'static> Kernels for Gpu<R, W> {
    type Backend = Backend<R>;
    type Weight = W;
    type Attention = attention::PathAttention<R>;

    const STEP_ROWS: usize = 4096;
    const LOGIT_ROWS: usize = 256;

    /// Always uses one stream. CubeCL would give each calling thread a stream with its own memory.
    fn enter<T: Send>(pass: impl FnOnce() -> T + Send) -> T {
        StreamId { value: 0 }.executes(pass)
    }

    fn product(left: Matrix<R>, right: Matrix<R>) -> Matrix<R> {
        product::product(None, left, right)
    }

    fn add_product(sum: Matrix<R>, left: Matrix<R>, right: Matrix<R>) -> Matrix<R> {
        product::product(Some(sum), left, right)
    }

    fn rms_norm(x: Matrix<R>, gain: Matrix<R>, epsilon: f32) -> Matrix<R> {
        rows::rms_norm(x, gain, epsilon)
    }

    fn rms_norm_backward(
        x: Matrix<R>,
        gain: Matrix<R>,
        epsilon: f32,
        gradient: Matrix<R>,
    ) -> Matrix<R> {
        rows::rms_norm_backward(x, gain, epsilon, gradient)
    }

    fn rotate(qkv: Matrix<R>, cos: Matrix<R>, sin: Matrix<R>, heads: Heads) -> Matrix<R> {
        rows::rotate(qkv, cos, sin, heads)
    }

    fn swiglu(gate_up: Matrix<R>) -> Matrix<R> {
        rows::swiglu(gate_up)
    }

    fn swiglu_backward(gate_up: Matrix<R>, gradient: Matrix<R>) -> Matrix<R> {
        rows::swiglu_backward(gate_up, gradient)
    }

    fn sample(logits: Matrix<R>, draws: &[Draw]) -> Vec<Drawn> {
        distribution::sample(logits, draws)
    }

    fn score(
        logits: Matrix<R>,
        temperatures: &[f32],
        picks: &[Pick],
    ) -> (Vec<TokenScore>, Matrix<R>) {
        distribution::score(logits, temperatures, picks)
    }

    fn score_backward(
        probabilities: Matrix<R>,
        temperatures: &[f32],
        picks: &[Pick],
        grad_log_probs: &[f32],
    ) -> Matrix<R> {
        distribution::score_backward(probabilities, temperatures, picks, grad_log_probs)
    }
}
