//! One transformer block: attention, then a gated feed-forward layer, each around a residual.

use burn::tensor::{Tensor, s};

use super::linear::Linear;
use super::lora::{Lora, LoraGradient};
use super::norm::Norm;
use super::sums::WeightSums;
use crate::checkpoint::Tensors;
use crate::config::Heads;
use crate::kernels::{Attention, CacheOf, DeviceOf, Kernels, Matrix};
use crate::projection::Projection;
use crate::{Config, Family, ModelError};

/// One value for each of a block's linear layers, in the order of [`Projection::FUSED`].
pub type PerLinear<T> = [T; 4];
const QKV: usize = 0;
const OUTPUT: usize = 1;
const GATE_UP: usize = 2;
const DOWN: usize = 3;

/// What every block needs to know about the rows that pass through it.
pub(super) struct Rows<K: Kernels> {
    pub heads: Heads,
    pub cos: Matrix<K>,
    pub sin: Matrix<K>,
    pub attention: K::Attention,
}

pub struct Block<K: Kernels> {
    attention_norm: Norm<K>,
    /// Qwen3's norms of the query heads and of the key heads.
    head_norms: Option<[Norm<K>; 2]>,
    mlp_norm: Norm<K>,
    linears: PerLinear<Linear<K>>,
}

/// The activations that the backward pass needs, except those that are cheap to compute again.
pub struct Trace<K: Kernels> {
    input: Matrix<K>,
    before_head_norms: Option<Matrix<K>>,
    qkv: Matrix<K>,
    attended: Matrix<K>,
    middle: Matrix<K>,
    gate_up: Matrix<K>,
    low_rank: PerLinear<Option<Matrix<K>>>,
}

impl<K: Kernels> Block<K> {
    pub fn load(
        checkpoint: &dyn Tensors,
        config: &Config,
        layer: usize,
        device: &DeviceOf<K>,
    ) -> Result<Self, ModelError> {
        let norm = |name: &str, width| {
            Norm::load(checkpoint, &format!("model.layers.{layer}.{name}"), width, config, device)
        };
        let head_norm = |name| norm(name, config.heads.size);
        let linear = |which: usize| {
            Linear::load(checkpoint, config, layer, Projection::FUSED[which], device)
        };
        Ok(Self {
            attention_norm: norm("input_layernorm", config.hidden_size)?,
            head_norms: match config.family {
                Family::Qwen3 => {
                    Some([head_norm("self_attn.q_norm")?, head_norm("self_attn.k_norm")?])
                }
                Family::Llama | Family::Qwen2 => None,
            },
            mlp_norm: norm("post_attention_layernorm", config.hidden_size)?,
            linears: [linear(QKV)?, linear(OUTPUT)?, linear(GATE_UP)?, linear(DOWN)?],
        })
    }

    pub(super) fn forward(
        &self,
        input: Matrix<K>,
        rows: &Rows<K>,
        lora: Option<&PerLinear<Lora<K>>>,
        cache: Option<&mut CacheOf<K>>,
    ) -> (Matrix<K>, Trace<K>) {
        let mut low_rank = PerLinear::default();
        let mut linear = |which: usize, x| {
            let y;
            (y, low_rank[which]) = self.linears[which].forward(x, lora.map(|lora| &lora[which]));
            y
        };

        let mut qkv = linear(QKV, self.attention_norm.forward(input.clone()));
        let before_head_norms = self.head_norms.as_ref().map(|_| qkv.clone());
        if let Some([q_norm, k_norm]) = &self.head_norms {
            let [q, k, v] = split::<K>(qkv, rows.heads);
            qkv = Tensor::cat(vec![q_norm.forward(q), k_norm.forward(k), v], 1);
        }
        let qkv = K::rotate(qkv, rows.cos.clone(), rows.sin.clone(), rows.heads);
        let attended = rows.attention.forward(qkv.clone(), cache);
        let middle = linear(OUTPUT, attended.clone()) + input.clone();

        let gate_up = linear(GATE_UP, self.mlp_norm.forward(middle.clone()));
        let output = linear(DOWN, K::swiglu(gate_up.clone())) + middle.clone();
        (output, Trace { input, before_head_norms, qkv, attended, middle, gate_up, low_rank })
    }

    /// Adds to the gradient of what is trained, and returns the gradient of the block's input.
    pub(super) fn backward(
        &self,
        trace: Trace<K>,
        grad_output: Matrix<K>,
        rows: &Rows<K>,
        lora: Option<&PerLinear<Lora<K>>>,
        grad_lora: &mut PerLinear<Option<LoraGradient<K>>>,
        sums: &mut WeightSums<K>,
    ) -> Matrix<K> {
        let Trace { input, before_head_norms, qkv, attended, middle, gate_up, mut low_rank } =
            trace;
        let mut linear = |which: usize, x, gradient, sums: &mut _| {
            let lora = lora.map(|lora| (&lora[which], &mut grad_lora[which]));
            self.linears[which].backward(x, low_rank[which].take(), gradient, lora, sums)
        };

        let grad_gated = linear(DOWN, K::swiglu(gate_up.clone()), grad_output.clone(), sums);
        let grad_gate_up = K::swiglu_backward(gate_up, grad_gated);
        let grad_normed =
            linear(GATE_UP, self.mlp_norm.forward(middle.clone()), grad_gate_up, sums);
        let grad_middle = self.mlp_norm.backward(middle, grad_normed, sums) + grad_output;

        let grad_attended = linear(OUTPUT, attended, grad_middle.clone(), sums);
        let grad_rotated = rows.attention.backward(qkv, grad_attended);
        let mut grad_qkv = K::rotate(grad_rotated, rows.cos.clone(), -rows.sin.clone(), rows.heads);
        if let Some(([q_norm, k_norm], before)) = self.head_norms.as_ref().zip(before_head_norms) {
            let [q, k, _] = split::<K>(before, rows.heads);
            let [grad_q, grad_k, grad_v] = split::<K>(grad_qkv, rows.heads);
            let parts =
                vec![q_norm.backward(q, grad_q, sums), k_norm.backward(k, grad_k, sums), grad_v];
            grad_qkv = Tensor::cat(parts, 1);
        }
        let grad_normed = linear(QKV, self.attention_norm.forward(input.clone()), grad_qkv, sums);
        self.attention_norm.backward(input, grad_normed, sums) + grad_middle
    }
}

fn split<K: Kernels>(qkv: Matrix<K>, heads: Heads) -> [Matrix<K>; 3] {
    let (keys, values) = (heads.query_width(), heads.query_width() + heads.key_width());
    [0..keys, keys..values, values..heads.row_width()].map(|part| qkv.clone().slice(s![.., part]))
}
