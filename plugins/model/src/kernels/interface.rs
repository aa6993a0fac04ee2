//! The operations that a device must provide, with defaults in plain tensor operations, and what
//! they take and give.

use burn::tensor::activation::log_softmax;
use burn::tensor::backend::Backend;
use burn::tensor::{DType, IndexingUpdateOp, Int, Tensor};
use rayon::prelude::*;

use super::adamw::{Factors, State};
use super::distribution::Distribution;
use super::layers::{Attention, Weight};
use super::plain::{self, scaled, split_heads};
use super::tokens::{Draw, Drawn, Pick, logit_gradient_parts};
use super::transfer::{download, indices, upload};
use crate::ModelError;
use crate::config::{Activation, Heads};

pub type Matrix<K> = Tensor<<K as Kernels>::Backend, 2>;
pub type DeviceOf<K> = burn::tensor::Device<<K as Kernels>::Backend>;
pub type CacheOf<K> = <<K as Kernels>::Attention as Attention<<K as Kernels>::Backend>>::Cache;
pub type SavedOf<K> = <<K as Kernels>::Attention as Attention<<K as Kernels>::Backend>>::Saved;

pub trait Kernels: Sized + 'static {
    type Backend: Backend;
    type Weight: Weight<Self::Backend>;
    type Attention: Attention<Self::Backend>;
    /// An adapter's matrices in another layout, for a device that keeps one.
    type PackedLora: Default + Send + Sync;

    /// What layers read and write. The residual stream, logits and all sums are in f32.
    const ACTIVATION: DType = DType::F32;
    /// A longer step of sampling is computed in pieces, which keeps its activations small.
    const STEP_ROWS: usize = 384;
    /// Logits are scored this many rows at a time, so tokens × vocabulary is never held whole.
    const LOGIT_ROWS: usize = 96;

    /// Runs a pass through the model on the thread that suits the device. All work on a device
    /// goes through here, so that nothing which a failed device computed is ever used.
    fn enter<R: Send>(
        _device: &DeviceOf<Self>,
        pass: impl FnOnce() -> R + Send,
    ) -> Result<R, ModelError> {
        Ok(pass())
    }

    /// Runs `allocate`, whose tensors are kept for long: weights, or a cache.
    fn long_lived<R: Send>(_device: &DeviceOf<Self>, allocate: impl FnOnce() -> R + Send) -> R {
        allocate()
    }

    /// `x` in the form that products read fastest.
    fn operand(x: Matrix<Self>) -> Matrix<Self> {
        x
    }

    fn product(left: Matrix<Self>, right: Matrix<Self>) -> Matrix<Self> {
        left.matmul(right)
    }

    fn add_product(sum: Matrix<Self>, left: Matrix<Self>, right: Matrix<Self>) -> Matrix<Self> {
        sum + left.matmul(right)
    }

    /// `x·Wᵀ + (x·A)·B`, and `x·A`, which is small and worth keeping for the adapter's gradient.
    fn adapted(x: Matrix<Self>, weight: &Self::Weight, lora: &Lora<Self>) -> [Matrix<Self>; 2] {
        let low_rank = Self::product(x.clone(), lora.a.clone());
        [Self::add_product(weight.forward(x), low_rank.clone(), lora.b.clone()), low_rank]
    }

    /// The gradients of `x` and of `x·A`, from that of the output.
    fn adapted_backward(
        gradient: Matrix<Self>,
        weight: &Self::Weight,
        lora: &Lora<Self>,
    ) -> [Matrix<Self>; 2] {
        let low_rank = Self::product(gradient.clone(), lora.b.clone().transpose());
        let through_weight = weight.backward(gradient);
        [Self::add_product(through_weight, low_rank.clone(), lora.a.clone().transpose()), low_rank]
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

    /// Adds a layer's `output` to the residual `stream`.
    fn join(stream: Matrix<Self>, output: Matrix<Self>, joint: Joint<Self>) -> Stream<Self> {
        let output = joint.output_norm.iter().fold(output, |x, norm| norm.apply(x));
        Stream::new(scaled(output, joint.multiplier) + stream, joint.next_norm)
    }

    /// A linear layer and then any `gate`, where nothing is kept for a backward pass.
    fn project(x: Matrix<Self>, layer: Affine<Self>, gate: Option<Activation>) -> Matrix<Self> {
        gate.into_iter().fold(layer.apply(x).0, Self::gated)
    }

    /// Applies the rotary position embedding to every query and key head.
    fn rotate(qkv: Matrix<Self>, angles: &Angles<Self>, heads: Heads) -> Matrix<Self> {
        plain::rotate(qkv, angles.cos.clone(), angles.sin.clone(), heads)
    }

    /// Normalises and rotates queries and keys, and adds keys and values to any cache.
    fn prepare_heads(
        qkv: Matrix<Self>,
        work: HeadWork<Self>,
        store: Option<(&Self::Attention, &mut CacheOf<Self>)>,
    ) -> Matrix<Self>;

    /// `activation(gate) · up`, from rows that hold the gate and then up.
    fn gated(gate_up: Matrix<Self>, activation: Activation) -> Matrix<Self> {
        plain::gated(gate_up, activation)
    }

    fn gated_backward(
        gate_up: Matrix<Self>,
        activation: Activation,
        gradient: Matrix<Self>,
    ) -> Matrix<Self> {
        plain::gated_backward(gate_up, activation, gradient)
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

    /// A row of the log-probability and the entropy for each of `picks`, which are in order of
    /// rows; and all tokens' probabilities.
    fn score(
        logits: Matrix<Self>,
        temperatures: &[f32],
        picks: &[Pick],
    ) -> (Matrix<Self>, Matrix<Self>) {
        let device = logits.device();
        let vocabulary = logits.dims()[1];
        let log_probs = log_softmax(logits / column(temperatures.to_vec(), &device), 1);
        let probabilities = log_probs.clone().exp();
        let entropies = -(probabilities.clone() * log_probs.clone()).sum_dim(1);
        let entropies = entropies.select(0, indices(picks.iter().map(|pick| pick.row), &device));
        let picked = log_probs.reshape([-1, 1]).select(0, places(picks, vocabulary, &device));
        (Tensor::cat(vec![picked, entropies], 1), probabilities)
    }

    /// The gradient of the logits, given the gradient of each pick's log-probability.
    fn score_backward(
        probabilities: Matrix<Self>,
        temperatures: &[f32],
        picks: &[Pick],
        grad_log_probs: Matrix<Self>,
    ) -> Matrix<Self> {
        let device = probabilities.device();
        let [rows, vocabulary] = probabilities.dims();
        let (pick_terms, row_factors) =
            logit_gradient_parts(temperatures, picks, &download(grad_log_probs));
        let pick_terms = Tensor::from_floats(pick_terms.as_slice(), &device);
        (probabilities * column(row_factors, &device))
            .flatten::<1>(0, 1)
            .select_assign(0, places(picks, vocabulary, &device), pick_terms, IndexingUpdateOp::Add)
            .reshape([rows, vocabulary])
    }

    /// A column of sums, which add up to the sum of the squares of `x`.
    fn sums_of_squares(x: Matrix<Self>) -> Matrix<Self> {
        x.square().sum_dim(1)
    }

    fn adamw(
        state: State<Self::Backend>,
        gradient: Matrix<Self>,
        factors: Factors,
    ) -> State<Self::Backend> {
        state.step(gradient, factors)
    }
}

/// A norm's settings. It normalises each run of as many values as it has: a row, or each head.
pub struct Gain<K: Kernels> {
    /// `[1, width]`
    pub values: Matrix<K>,
    pub epsilon: f32,
}

/// The rotary embedding of each row, `[rows, rotated values of a head / 2]`.
pub struct Angles<K: Kernels> {
    pub cos: Matrix<K>,
    pub sin: Matrix<K>,
}

/// What is done to queries and keys before they meet.
pub struct HeadWork<'a, K: Kernels> {
    pub heads: Heads,
    /// Of the queries and of the keys.
    pub norms: Option<[&'a Gain<K>; 2]>,
    pub angles: Option<&'a Angles<K>>,
}

/// The residual stream between two layers.
pub struct Stream<K: Kernels> {
    pub values: Matrix<K>,
    /// What the next layer reads of it.
    pub input: Matrix<K>,
}

/// How a layer's output joins the stream: through a norm, times a factor, and on to the next norm.
pub struct Joint<'a, K: Kernels> {
    pub output_norm: Option<&'a Gain<K>>,
    pub multiplier: f32,
    pub next_norm: Option<&'a Gain<K>>,
}

/// An adapter's part in a fused linear layer.
pub struct Lora<K: Kernels> {
    /// `[inputs, ranks]`
    pub a: Matrix<K>,
    /// `[ranks, outputs]`, already scaled by `alpha / rank`.
    pub b: Matrix<K>,
    pub packed: K::PackedLora,
}

/// All that a linear layer computes with.
pub struct Affine<'a, K: Kernels> {
    pub weight: &'a K::Weight,
    pub bias: Option<&'a Matrix<K>>,
    pub lora: Option<&'a Lora<K>>,
}

impl<K: Kernels> Gain<K> {
    pub fn apply(&self, x: Matrix<K>) -> Matrix<K> {
        let shape = x.dims();
        K::rms_norm(self.runs(x), self.values.clone(), self.epsilon).reshape(shape)
    }

    /// `x` with a row for each run.
    pub fn runs(&self, x: Matrix<K>) -> Matrix<K> {
        x.reshape([-1, self.values.dims()[1] as i32])
    }
}

impl<K: Kernels> HeadWork<'_, K> {
    pub fn apply(&self, mut qkv: Matrix<K>) -> Matrix<K> {
        if let Some([query_norm, key_norm]) = self.norms {
            let [queries, keys, values] = split_heads(qkv, self.heads);
            qkv =
                Matrix::<K>::cat(vec![query_norm.apply(queries), key_norm.apply(keys), values], 1);
        }
        self.angles.iter().fold(qkv, |qkv, angles| K::rotate(qkv, angles, self.heads))
    }
}

impl<K: Kernels> Stream<K> {
    pub fn new(values: Matrix<K>, norm: Option<&Gain<K>>) -> Self {
        Self { input: norm.iter().fold(values.clone(), |x, norm| norm.apply(x)), values }
    }
}

impl<K: Kernels> Affine<'_, K> {
    /// The output, and any adapter's `x·A`.
    pub fn apply(&self, x: Matrix<K>) -> (Matrix<K>, Option<Matrix<K>>) {
        let (y, low_rank) = match self.lora {
            Some(lora) => {
                let [y, low_rank] = K::adapted(x, self.weight, lora);
                (y, Some(low_rank))
            }
            None => (self.weight.forward(x), None),
        };
        (self.bias.iter().fold(y, |y, &bias| y + bias.clone()), low_rank)
    }
}

fn places<B: Backend>(picks: &[Pick], width: usize, device: &B::Device) -> Tensor<B, 1, Int> {
    indices(picks.iter().map(|pick| pick.row * width + pick.token as usize), device)
}

fn column<B: Backend>(values: Vec<f32>, device: &B::Device) -> Tensor<B, 2> {
    let rows = values.len();
    upload(values, [rows, 1], device)
}
