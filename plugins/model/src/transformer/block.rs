//! One transformer block: attention, then a gated feed-forward layer, each around a residual.

use burn::tensor::{Tensor, s};

use super::linear::Linear;
use super::lora::{Lora, LoraGradient};
use super::norm::Norm;
use super::residual::Residual;
use super::rows::Rows;
use super::sums::WeightSums;
use crate::checkpoint::Tensors;
use crate::config::{Activation, Heads};
use crate::kernels::{Attention, CacheOf, DeviceOf, Kernels, Matrix};
use crate::{Config, ModelError};

/// One value for each of a block's linear layers, in the order in which they are used.
pub type PerLinear<T> = [T; 4];
const QKV: usize = 0;
const OUTPUT: usize = 1;
const GATE_UP: usize = 2;
const DOWN: usize = 3;

pub struct Block<K: Kernels> {
    layer: usize,
    around_attention: Residual<K>,
    /// The norms of the queries and of the keys.
    head_norms: Option<[Norm<K>; 2]>,
    around_mlp: Residual<K>,
    activation: Activation,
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
    /// Of attention and of the MLP, where a norm follows them.
    outputs: [Option<Matrix<K>>; 2],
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
        let residual = |which: usize| {
            let own = |names: Option<[&str; 2]>| {
                names.map(|names| norm(names[which], config.hidden_size)).transpose()
            };
            Ok::<_, ModelError>(Residual {
                input_norm: own(config.layout.input_norms)?,
                output_norm: own(config.layout.output_norms)?,
                multiplier: config.multipliers.residual,
            })
        };
        let linear = |which: usize| {
            Linear::load(checkpoint, config, layer, config.layout.fused[which], device)
        };
        Ok(Self {
            layer,
            around_attention: residual(0)?,
            head_norms: match config.query_key_norms() {
                Some([queries, keys]) => Some([norm(queries.0, queries.1)?, norm(keys.0, keys.1)?]),
                None => None,
            },
            around_mlp: residual(1)?,
            activation: config.activation,
            linears: [linear(QKV)?, linear(OUTPUT)?, linear(GATE_UP)?, linear(DOWN)?],
        })
    }

    fn gated(&self, gate_up: &Matrix<K>) -> Matrix<K> {
        match self.activation {
            Activation::Silu => K::swiglu(gate_up.clone()),
            Activation::Gelu => K::geglu(gate_up.clone()),
        }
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

        let mut qkv = linear(QKV, self.around_attention.input(&input));
        let before_head_norms = self.head_norms.as_ref().map(|_| qkv.clone());
        if let Some([q_norm, k_norm]) = &self.head_norms {
            let [q, k, v] = split::<K>(qkv, rows.heads);
            qkv = Tensor::cat(vec![q_norm.forward(q), k_norm.forward(k), v], 1);
        }
        let qkv = rows.rotate(self.layer, qkv);
        let attended = rows.attention(self.layer).forward(qkv.clone(), cache);
        let (middle, attention_output) =
            self.around_attention.add(&input, linear(OUTPUT, attended.clone()));

        let gate_up = linear(GATE_UP, self.around_mlp.input(&middle));
        let (output, mlp_output) = self.around_mlp.add(&middle, linear(DOWN, self.gated(&gate_up)));
        let outputs = [attention_output, mlp_output];
        (
            output,
            Trace { input, before_head_norms, qkv, attended, middle, gate_up, outputs, low_rank },
        )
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
        let Trace {
            input,
            before_head_norms,
            qkv,
            attended,
            middle,
            gate_up,
            outputs,
            mut low_rank,
        } = trace;
        let [attention_output, mlp_output] = outputs;
        let mut linear = |which: usize, x, gradient, sums: &mut _| {
            let lora = lora.map(|lora| (&lora[which], &mut grad_lora[which]));
            self.linears[which].backward(x, low_rank[which].take(), gradient, lora, sums)
        };

        let grad_mlp = self.around_mlp.grad_output(mlp_output, &grad_output, sums);
        let grad_gated = linear(DOWN, self.gated(&gate_up), grad_mlp, sums);
        let grad_gate_up = match self.activation {
            Activation::Silu => K::swiglu_backward(gate_up, grad_gated),
            Activation::Gelu => K::geglu_backward(gate_up, grad_gated),
        };
        let grad_normed = linear(GATE_UP, self.around_mlp.input(&middle), grad_gate_up, sums);
        let grad_middle = self.around_mlp.through_input(middle, grad_normed, sums) + grad_output;

        let grad_attention =
            self.around_attention.grad_output(attention_output, &grad_middle, sums);
        let grad_attended = linear(OUTPUT, attended, grad_attention, sums);
        let grad_rotated = rows.attention(self.layer).backward(qkv, grad_attended);
        let mut grad_qkv = rows.rotate_backward(self.layer, grad_rotated);
        if let Some(([q_norm, k_norm], before)) = self.head_norms.as_ref().zip(before_head_norms) {
            let [q, k, _] = split::<K>(before, rows.heads);
            let [grad_q, grad_k, grad_v] = split::<K>(grad_qkv, rows.heads);
            let parts =
                vec![q_norm.backward(q, grad_q, sums), k_norm.backward(k, grad_k, sums), grad_v];
            grad_qkv = Tensor::cat(parts, 1);
        }
        let grad_normed = linear(QKV, self.around_attention.input(&input), grad_qkv, sums);
        self.around_attention.through_input(input, grad_normed, sums) + grad_middle
    }
}

fn split<K: Kernels>(qkv: Matrix<K>, heads: Heads) -> [Matrix<K>; 3] {
    let (keys, values) = (heads.query_width(), heads.query_width() + heads.key_width());
    [0..keys, keys..values, values..heads.row_width()].map(|part| qkv.clone().slice(s![.., part]))
}
