//! One transformer block: attention, then a gated feed-forward layer, each around a residual.

use burn::tensor::Tensor;

use super::linear::Linear;
use super::lora::{LoraGradient, PerLinear};
use super::norm::Norm;
use super::residual::Residual;
use super::rows::Rows;
use super::source::Source;
use super::sums::WeightSums;
use crate::config::Activation;
use crate::kernels::{
    Attention, CacheOf, Gain, HeadWork, Kernels, Lora, Matrix, SavedOf, Stream, split_heads,
};
use crate::{Config, ModelError};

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
    saved: SavedOf<K>,
    middle: Matrix<K>,
    gate_up: Matrix<K>,
    /// Of attention and of the MLP, where a norm follows them.
    outputs: [Option<Matrix<K>>; 2],
    low_rank: PerLinear<Option<Matrix<K>>>,
}

impl<K: Kernels> Block<K> {
    pub fn load(source: &Source<K>, config: &Config, layer: usize) -> Result<Self, ModelError> {
        let norm = |name: &str, width| {
            Norm::load(source, &format!("model.layers.{layer}.{name}"), width, config)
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
        let linear = |which: usize| Linear::load(source, config, layer, config.layout.fused[which]);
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

    pub fn input_gain(&self) -> Option<&Gain<K>> {
        self.around_attention.input_gain()
    }

    /// The stream as it enters the block.
    pub fn enter(&self, values: Matrix<K>) -> Stream<K> {
        self.around_attention.enter(values)
    }

    fn head_work<'a>(&'a self, rows: &'a Rows<K>) -> HeadWork<'a, K> {
        let norms = self.head_norms.as_ref().map(|both| both.each_ref().map(|norm| &norm.gain));
        HeadWork { heads: rows.heads, norms, angles: rows.angles(self.layer) }
    }

    /// The forward pass where no backward pass follows. A GPU launches a kernel for each line.
    pub(super) fn infer(
        &self,
        stream: Stream<K>,
        rows: &Rows<K>,
        lora: Option<&PerLinear<Lora<K>>>,
        mut cache: Option<&mut CacheOf<K>>,
        next_norm: Option<&Gain<K>>,
    ) -> Stream<K> {
        let linear = |which: usize| self.linears[which].with(lora.map(|lora| &lora[which]));
        let attention = rows.attention(self.layer);
        let store = cache.as_deref_mut().map(|cache| (attention, cache));

        let qkv = K::project(stream.input, linear(QKV), None);
        let qkv = K::prepare_heads(qkv, self.head_work(rows), store);
        let (attended, _) = attention.forward(qkv, cache.as_deref());
        let output = K::project(attended, linear(OUTPUT), None);
        let middle = self.around_attention.add(stream.values, output, self.around_mlp.input_gain());
        let gated = K::project(middle.input, linear(GATE_UP), Some(self.activation));
        let output = K::project(gated, linear(DOWN), None);
        self.around_mlp.add(middle.values, output, next_norm)
    }

    /// The same, with what the backward pass needs.
    pub(super) fn forward(
        &self,
        Stream { values: input, input: normed }: Stream<K>,
        rows: &Rows<K>,
        lora: Option<&PerLinear<Lora<K>>>,
        next_norm: Option<&Gain<K>>,
    ) -> (Stream<K>, Trace<K>) {
        let mut low_rank = PerLinear::default();
        let mut linear = |which: usize, x| {
            let y;
            (y, low_rank[which]) = self.linears[which].with(lora.map(|lora| &lora[which])).apply(x);
            y
        };

        let qkv = linear(QKV, normed);
        let before_head_norms = self.head_norms.as_ref().map(|_| qkv.clone());
        let qkv = K::prepare_heads(qkv, self.head_work(rows), None);
        let (attended, saved) = rows.attention(self.layer).forward(qkv.clone(), None);
        let output = linear(OUTPUT, attended.clone());
        let attention_output = self.around_attention.keep(&output);
        let Stream { values: middle, input: normed } =
            self.around_attention.add(input.clone(), output, self.around_mlp.input_gain());

        let gate_up = linear(GATE_UP, normed);
        let output = linear(DOWN, K::gated(gate_up.clone(), self.activation));
        let outputs = [attention_output, self.around_mlp.keep(&output)];
        (
            self.around_mlp.add(middle.clone(), output, next_norm),
            Trace {
                input,
                before_head_norms,
                qkv,
                attended,
                saved,
                middle,
                gate_up,
                outputs,
                low_rank,
            },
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
            saved,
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
        let grad_gated = linear(DOWN, K::gated(gate_up.clone(), self.activation), grad_mlp, sums);
        let grad_gate_up = K::gated_backward(gate_up, self.activation, grad_gated);
        let normed = self.around_mlp.enter(middle.clone()).input;
        let grad_normed = linear(GATE_UP, normed, grad_gate_up, sums);
        let grad_middle = self.around_mlp.through_input(middle, grad_normed, sums) + grad_output;

        let grad_attention =
            self.around_attention.grad_output(attention_output, &grad_middle, sums);
        let grad_attended = linear(OUTPUT, attended, grad_attention, sums);
        let grad_rotated = rows.attention(self.layer).backward(qkv, saved, grad_attended);
        let mut grad_qkv = rows.rotate_backward(self.layer, grad_rotated);
        if let Some(([q_norm, k_norm], before)) = self.head_norms.as_ref().zip(before_head_norms) {
            let [q, k, _] = split_heads(before, rows.heads);
            let [grad_q, grad_k, grad_v] = split_heads(grad_qkv, rows.heads);
            let parts =
                vec![q_norm.backward(q, grad_q, sums), k_norm.backward(k, grad_k, sums), grad_v];
            grad_qkv = Tensor::cat(parts, 1);
        }
        let grad_normed = linear(QKV, self.enter(input.clone()).input, grad_qkv, sums);
        self.around_attention.through_input(input, grad_normed, sums) + grad_middle
    }
}
