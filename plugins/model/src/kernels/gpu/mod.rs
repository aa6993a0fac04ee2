//! The kernels for GPUs, written once in CubeCL and compiled for CUDA or WebGPU at run time.
//!
//! A step of decoding is bound by the number of launches, so each operation of [`Kernels`] is one
//! launch, or a few. Lengths are arguments, so a kernel is compiled only a few times for a model.
//! None uses atomics, so the same work gives the same bits.

#![allow(clippy::too_many_arguments, reason = "a kernel takes each buffer and size on its own")]

mod attention;
mod buffer;
#[cfg(feature = "cuda")]
mod cublaslt;
mod distribution;
pub mod failure;
mod gate;
mod heads;
mod large_product;
mod launch;
mod matrix;
mod norm;
mod optimizer;
mod product;
mod projection;
mod tile;
pub mod variants;
mod weight;

use std::marker::PhantomData;

use burn::tensor::backend::Backend as _;
use burn::tensor::{DType, StreamId};
use burn_cubecl::CubeRuntime;

use self::buffer::{Buffer, Operand};
use self::matrix::{Backend, Matrix, activation_type};
use self::projection::{Extras, MAX_RANKS};
use super::adamw::{Factors, State};
use super::interface::{Affine, Angles, CacheOf, HeadWork, Joint, Kernels, Lora, Stream};
use super::tokens::{Draw, Drawn, Pick};
use crate::ModelError;
use crate::config::{Activation, Heads};

/// The runtime `R`. With `HALF`, weights, activations and the cache are in bf16, and are multiplied
/// on tensor cores.
pub struct Gpu<R, const HALF: bool>(PhantomData<R>);

impl<R: CubeRuntime, const HALF: bool> Kernels for Gpu<R, HALF> {
    type Backend = Backend<R>;
    type Weight = weight::GpuWeight<R, HALF>;
    type Attention = attention::TiledAttention<R, HALF>;
    type PackedLora = ();

    const ACTIVATION: DType = activation_type(HALF);
    const STEP_ROWS: usize = 4096;
    const LOGIT_ROWS: usize = if HALF { 1024 } else { 256 };

    /// Always uses one stream. CubeCL would give each calling thread a stream with its own memory.
    fn enter<T: Send>(
        device: &R::Device,
        pass: impl FnOnce() -> T + Send,
    ) -> Result<T, ModelError> {
        let whole_pass = || {
            let result = pass();
            Backend::<R>::sync(device).map(|()| result).map_err(|error| error.to_string())
        };
        failure::checked(|| StreamId { value: 0 }.executes(whole_pass))
    }

    /// Each tensor gets an allocation of its own size, and what is no longer used is freed at once.
    /// CubeCL's usual pools take pages of up to a quarter of the GPU, and keep them when they are empty.
    fn long_lived<T: Send>(device: &R::Device, allocate: impl FnOnce() -> T + Send) -> T {
        let client = R::client(device);
        let result = client.memory_persistent_allocation((), |()| allocate());
        client.memory_cleanup();
        // This also frees the host's copies of what was uploaded.
        client.flush().and(result).unwrap_or_else(|error| panic!("{error}"))
    }

    fn operand(x: Matrix<R>) -> Matrix<R> {
        Operand::new(x, Self::ACTIVATION).into_matrix()
    }

    fn product(left: Matrix<R>, right: Matrix<R>) -> Matrix<R> {
        product::product(left, right, Self::ACTIVATION, Self::ACTIVATION)
    }

    fn add_product(sum: Matrix<R>, left: Matrix<R>, right: Matrix<R>) -> Matrix<R> {
        product::add_to(sum, left, right, Self::ACTIVATION)
    }

    fn rms_norm(x: Matrix<R>, gain: Matrix<R>, epsilon: f32) -> Matrix<R> {
        norm::rms_norm(x, gain, epsilon, Self::ACTIVATION)
    }

    fn rms_norm_backward(
        x: Matrix<R>,
        gain: Matrix<R>,
        epsilon: f32,
        gradient: Matrix<R>,
    ) -> Matrix<R> {
        norm::rms_norm_backward(x, gain, epsilon, gradient)
    }

    fn join(stream: Matrix<R>, output: Matrix<R>, joint: Joint<Self>) -> Stream<Self> {
        norm::join(stream, output, joint)
    }

    fn project(x: Matrix<R>, layer: Affine<Self>, gate: Option<Activation>) -> Matrix<R> {
        let ([rows, depth], weight) = (x.dims(), layer.weight.0.clone());
        let ranks = layer.lora.map_or(0, |lora| lora.a.dims()[1]);
        if ranks > MAX_RANKS || !projection::suits(Self::ACTIVATION, rows, depth, weight.dims()[0])
        {
            return gate.into_iter().fold(layer.apply(x).0, Self::gated);
        }
        let bias = layer.bias.cloned().map(Buffer::of);
        let lora =
            layer.lora.map(|Lora { a, b, .. }| [a.clone().transpose(), b.clone()].map(Buffer::of));
        let x = Buffer::in_type(x, Self::ACTIVATION);
        projection::project(x, weight, Extras { bias, lora, gate }, Self::ACTIVATION)
    }

    fn rotate(qkv: Matrix<R>, angles: &Angles<Self>, heads: Heads) -> Matrix<R> {
        heads::prepare(qkv, HeadWork { heads, norms: None, angles: Some(angles) }, None)
    }

    fn prepare_heads(
        qkv: Matrix<R>,
        work: HeadWork<Self>,
        store: Option<(&Self::Attention, &mut CacheOf<Self>)>,
    ) -> Matrix<R> {
        heads::prepare(qkv, work, store.map(|(attention, cache)| attention.destination(cache)))
    }

    fn gated(gate_up: Matrix<R>, activation: Activation) -> Matrix<R> {
        gate::gated(gate_up, activation)
    }

    fn gated_backward(
        gate_up: Matrix<R>,
        activation: Activation,
        gradient: Matrix<R>,
    ) -> Matrix<R> {
        gate::gated_backward(gate_up, activation, gradient)
    }

    fn sample(logits: Matrix<R>, draws: &[Draw]) -> Vec<Drawn> {
        distribution::sample(logits, draws)
    }

    fn score(logits: Matrix<R>, temperatures: &[f32], picks: &[Pick]) -> (Matrix<R>, Matrix<R>) {
        distribution::score(logits, temperatures, picks)
    }

    fn score_backward(
        probabilities: Matrix<R>,
        temperatures: &[f32],
        picks: &[Pick],
        grad_log_probs: Matrix<R>,
    ) -> Matrix<R> {
        distribution::score_backward(
            probabilities,
            temperatures,
            picks,
            grad_log_probs,
            Self::ACTIVATION,
        )
    }

    fn sums_of_squares(x: Matrix<R>) -> Matrix<R> {
        optimizer::sums_of_squares(x)
    }

    fn adamw(state: State<Backend<R>>, gradient: Matrix<R>, factors: Factors) -> State<Backend<R>> {
        optimizer::adamw(state, gradient, factors)
    }
}
