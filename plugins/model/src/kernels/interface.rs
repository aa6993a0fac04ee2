//! The operations that a device must provide, with defaults in plain tensor operations.

use std::ops::Range;

use burn::tensor::activation::{log_softmax, sigmoid, silu};
use burn::tensor::backend::Backend;
use burn::tensor::{IndexingUpdateOp, Int, Tensor, s};
use rayon::prelude::*;

use super::distribution::Distribution;
use super::tokens::{Draw, Drawn, Pick, TokenScore, logit_gradient_parts};
use super::transfer::{download, indices, upload};
use crate::config::Heads;
use crate::tree::{PrefixTree, Slot};

pub type Matrix<K> = Tensor<<K as Kernels>::Backend, 2>;
pub type DeviceOf<K> = burn::tensor::Device<<K as Kernels>::Backend>;
pub type CacheOf<K> = <<K as Kernels>::Attention as Attention<<K as Kernels>::Backend>>::Cache;

/// A frozen matrix, in whatever form the device multiplies by fastest.
pub trait Weight<B: Backend>: Send + Sync {
    /// From `[outputs, inputs]` values, row by row.
    fn new(values: Vec<f32>, shape: [usize; 2], device: &B::Device) -> Self;

    /// `x · Wᵀ`.
    fn forward(&self, x: Tensor<B, 2>) -> Tensor<B, 2>;

    /// `gradient · W`.
    fn backward(&self, gradient: Tensor<B, 2>) -> Tensor<B, 2>;

    /// The given rows of `W`: an embedding lookup.
    fn rows(&self, rows: &[usize]) -> Tensor<B, 2>;
}

/// Attention in which each of some nodes of a prefix tree sees itself and its ancestors, or the
/// last `window` of those. It is planned once for all layers with that window.
pub trait Attention<B: Backend> {
    /// One layer's keys and values, by slot.
    type Cache: Default + Send + Sync;

    fn plan(
        tree: &PrefixTree,
        rows: &[Slot],
        heads: Heads,
        window: Option<usize>,
        device: &B::Device,
    ) -> Self;

    /// Adds the rows' keys and values to `cache`, then attends. Without a cache, the rows must be
    /// the whole tree in slot order.
    fn forward(&self, qkv: Tensor<B, 2>, cache: Option<&mut Self::Cache>) -> Tensor<B, 2>;

    /// The gradient of `qkv`, for a forward pass without a cache.
    fn backward(&self, qkv: Tensor<B, 2>, gradient: Tensor<B, 2>) -> Tensor<B, 2>;
}

pub trait Kernels: Sized + 'static {
    type Backend: Backend;
    type Weight: Weight<Self::Backend>;
    type Attention: Attention<Self::Backend>;

    /// A longer step of sampling is computed in pieces, which keeps its activations small.
    const STEP_ROWS: usize = 384;
    /// Logits are scored this many rows at a time, so tokens × vocabulary is never held whole.
    const LOGIT_ROWS: usize = 96;

    /// Runs a pass through the model on the thread that suits the device.
    fn enter<R: Send>(pass: impl FnOnce() -> R + Send) -> R {
        pass()
    }

    fn product(left: Matrix<Self>, right: Matrix<Self>) -> Matrix<Self> {
        left.matmul(right)
    }

    fn add_product(sum: Matrix<Self>, left: Matrix<Self>, right: Matrix<Self>) -> Matrix<Self> {
        sum + left.matmul(right)
    }

    /// Scales each row to a root mean square of 1, then by the one row of `gain`.
    fn rms_norm(x: Matrix<Self>, gain: Matrix<Self>, epsilon: f32) -> Matrix<Self> {
        x.clone() / (x.square().mean_dim(1) + epsilon).sqrt() * gain
    }

    fn rms_norm_backward(
        x: Matrix<Self>,
        gain: Matrix<Self>,
        epsilon: f32,
        gradient: Matrix<Self>,
    ) -> Matrix<Self> {
        let rms = (x.clone().square().mean_dim(1) + epsilon).sqrt();
        let (unit, gradient) = (x / rms.clone(), gradient * gain);
        let along = (gradient.clone() * unit.clone()).mean_dim(1);
        (gradient - unit * along) / rms
    }

    /// Applies the rotary position embedding to every query and key head, with each row's angles.
    fn rotate(
        qkv: Matrix<Self>,
        cos: Matrix<Self>,
        sin: Matrix<Self>,
        heads: Heads,
    ) -> Matrix<Self> {
        Self::rotate_part(qkv, cos, sin, heads)
    }

    /// The same, for angles that cover only the first values of each head.
    fn rotate_part(
        qkv: Matrix<Self>,
        cos: Matrix<Self>,
        sin: Matrix<Self>,
        heads: Heads,
    ) -> Matrix<Self> {
        let [rows, half] = cos.dims();
        let width = heads.query_width() + heads.key_width();
        let query_key = qkv.clone().slice(s![.., ..width]);
        let query_key = query_key.reshape([rows, heads.queries + heads.keys, heads.size]);
        let part = |values: Range<usize>| query_key.clone().slice(s![.., .., values]);
        let (x, y) = (part(0..half), part(half..2 * half));
        let (cos, sin) = (cos.unsqueeze_dim::<3>(1), sin.unsqueeze_dim::<3>(1));
        let mut parts = vec![x.clone() * cos.clone() - y.clone() * sin.clone(), y * cos + x * sin];
        parts.extend((2 * half < heads.size).then(|| part(2 * half..heads.size)));
        let rotated = Tensor::cat(parts, 2).reshape([rows, width]);
        Tensor::cat(vec![rotated, qkv.slice(s![.., width..])], 1)
    }

    /// `silu(gate) · up`, from rows that hold the gate and then up.
    fn swiglu(gate_up: Matrix<Self>) -> Matrix<Self> {
        let (gate, up) = halves(gate_up);
        silu(gate) * up
    }

    fn swiglu_backward(gate_up: Matrix<Self>, gradient: Matrix<Self>) -> Matrix<Self> {
        let (gate, up) = halves(gate_up);
        let gate_sigmoid = sigmoid(gate.clone());
        let silu = gate * gate_sigmoid.clone();
        let silu_derivative = gate_sigmoid.clone() + silu.clone() * (1.0 - gate_sigmoid);
        Tensor::cat(vec![gradient.clone() * up * silu_derivative, gradient * silu], 1)
    }

    /// As [`swiglu`](Self::swiglu), with GELU's tanh form. That is `x · sigmoid(a·x + b·x³)`.
    fn geglu(gate_up: Matrix<Self>) -> Matrix<Self> {
        let (gate, up) = halves(gate_up);
        gelu_sigmoid(gate.clone()) * gate * up
    }

    fn geglu_backward(gate_up: Matrix<Self>, gradient: Matrix<Self>) -> Matrix<Self> {
        let (gate, up) = halves(gate_up);
        let gate_sigmoid = gelu_sigmoid(gate.clone());
        let inner_derivative = gate.clone().square() * (3.0 * GELU_CUBIC) + GELU_LINEAR;
        let gelu = gate * gate_sigmoid.clone();
        let gelu_derivative =
            gate_sigmoid.clone() + gelu.clone() * (1.0 - gate_sigmoid) * inner_derivative;
        Tensor::cat(vec![gradient.clone() * up * gelu_derivative, gradient * gelu], 1)
    }

    fn sample(logits: Matrix<Self>, draws: &[Draw]) -> Vec<Drawn> {
        let (vocabulary, logits) = (logits.dims()[1], logits.into_data());
        let logits: &[f32] = logits.as_slice().expect("every tensor is made from f32 values");
        let one = |space: &mut Vec<f32>, draw: &Draw| {
            let logits = &logits[draw.row * vocabulary..][..vocabulary];
            let distribution = Distribution::new(logits, draw.temperature, space);
            let token =
                draw.uniform.map_or_else(|| distribution.mode(), |at| distribution.draw(at));
            Drawn { token, log_prob: distribution.log_prob(token) }
        };
        draws.par_iter().map_init(|| vec![0.0; vocabulary], one).collect()
    }

    /// Scores `picks`, which are in order of rows, and returns all tokens' probabilities too.
    fn score(
        logits: Matrix<Self>,
        temperatures: &[f32],
        picks: &[Pick],
    ) -> (Vec<TokenScore>, Matrix<Self>) {
        let device = logits.device();
        let vocabulary = logits.dims()[1];
        let log_probs = log_softmax(logits / column(temperatures.to_vec(), &device), 1);
        let probabilities = log_probs.clone().exp();
        let entropies = download(-(probabilities.clone() * log_probs.clone()).sum_dim(1));
        let picked = log_probs.flatten::<1>(0, 1).select(0, places(picks, vocabulary, &device));
        let scores = picks.iter().zip(download(picked));
        let score =
            |(pick, log_prob): (&Pick, _)| TokenScore { log_prob, entropy: entropies[pick.row] };
        (scores.map(score).collect(), probabilities)
    }

    /// The gradient of the logits, given the gradient of each pick's log-probability.
    fn score_backward(
        probabilities: Matrix<Self>,
        temperatures: &[f32],
        picks: &[Pick],
        grad_log_probs: &[f32],
    ) -> Matrix<Self> {
        let device = probabilities.device();
        let [rows, vocabulary] = probabilities.dims();
        let (pick_terms, row_factors) = logit_gradient_parts(temperatures, picks, grad_log_probs);
        let pick_terms = Tensor::from_floats(pick_terms.as_slice(), &device);
        (probabilities * column(row_factors, &device))
            .flatten::<1>(0, 1)
            .select_assign(0, places(picks, vocabulary, &device), pick_terms, IndexingUpdateOp::Add)
            .reshape([rows, vocabulary])
    }
}

/// Twice the root of 2/π, and that times 0.044715.
const GELU_LINEAR: f32 = 1.595_769_2;
const GELU_CUBIC: f32 = GELU_LINEAR * 0.044_715;

fn gelu_sigmoid<B: Backend>(x: Tensor<B, 2>) -> Tensor<B, 2> {
    sigmoid((x.clone().square() * GELU_CUBIC + GELU_LINEAR) * x)
}

fn halves<B: Backend>(x: Tensor<B, 2>) -> (Tensor<B, 2>, Tensor<B, 2>) {
    let half = x.dims()[1] / 2;
    (x.clone().slice(s![.., ..half]), x.slice(s![.., half..]))
}

fn places<B: Backend>(picks: &[Pick], width: usize, device: &B::Device) -> Tensor<B, 1, Int> {
    indices(picks.iter().map(|pick| pick.row * width + pick.token as usize), device)
}

fn column<B: Backend>(values: Vec<f32>, device: &B::Device) -> Tensor<B, 2> {
    let rows = values.len();
    upload(values, [rows, 1], device)
}
