//! The kernels for processors, which work directly on the memory of Burn's `Flex` tensors.

mod attention;
mod dots;
mod lora;
mod packed;
mod pool;
mod precision;
mod product;
mod rows;
mod strip;
mod values;
mod weight;

use burn_flex::{Flex, FlexDevice};
use rayon::prelude::*;

pub use self::dots::available as cpu_has_bf16;
pub use self::precision::bf16_is_faster;
use self::product::Product;
pub use self::product::share;
use self::values::{Matrix, Values};
use super::distribution::Distribution;
use super::interface::{Angles, CacheOf, HeadWork, Joint, Kernels, Lora, Stream};
use super::tokens::{Pick, logit_gradient_parts};
use super::transfer::upload;
use super::{plain, slices};
use crate::ModelError;
use crate::config::{Activation, Heads};

/// With `BF16`, layers and attention multiply in bf16, which needs [`cpu_has_bf16`].
pub struct Cpu<const BF16: bool>;

impl<const BF16: bool> Kernels for Cpu<BF16> {
    type Backend = Flex;
    type Weight = weight::PackedWeight<BF16>;
    type Attention = attention::TiledAttention<BF16>;
    type PackedLora = lora::PackedLora;

    /// Runs the pass inside rayon's pool. Started from outside, each of its many parallel loops
    /// would wait for a thread to wake.
    fn enter<R: Send>(_: &FlexDevice, pass: impl FnOnce() -> R + Send) -> Result<R, ModelError> {
        Ok(rayon::scope(|_| pass()))
    }

    fn operand(x: Matrix) -> Matrix {
        Values::of(x).into()
    }

    fn product(left: Matrix, right: Matrix) -> Matrix {
        let (left, right) = (Values::of(left), Values::of(right));
        let mut out = Values::blank(left.rows(), right.width());
        Product::new(left.view(), right.view()).write_parallel(&mut out);
        out.into()
    }

    fn add_product(sum: Matrix, left: Matrix, right: Matrix) -> Matrix {
        let (mut sum, right) = (Values::of(sum), Values::of(right));
        // A transposed left side is read through its strides, without a copy.
        let flipped = !left.clone().into_primitive().tensor().is_contiguous();
        let left = Values::of(if flipped { left.transpose() } else { left });
        let left = if flipped { left.view().transposed() } else { left.view() };
        Product::new(left, right.view()).accumulating().write_parallel(&mut sum);
        sum.into()
    }

    fn adapted(x: Matrix, weight: &Self::Weight, lora: &Lora<Self>) -> [Matrix; 2] {
        lora.packed.forward(x, weight.packed(), &lora.a, &lora.b)
    }

    fn adapted_backward(gradient: Matrix, weight: &Self::Weight, lora: &Lora<Self>) -> [Matrix; 2] {
        lora.packed.backward(gradient, weight.transpose(), &lora.a, &lora.b)
    }

    fn join(stream: Matrix, output: Matrix, joint: Joint<Self>) -> Stream<Self> {
        let output = joint.output_norm.iter().fold(output, |x, norm| norm.apply(x));
        let (stream, mut sum) = (Values::of(stream), Values::of(output));
        sum.each_row().for_each(|(row, sum)| rows::join(sum, joint.multiplier, stream.row(row)));
        Stream::new(sum.into(), joint.next_norm)
    }

    fn rms_norm(x: Matrix, gain: Matrix, epsilon: f32) -> Matrix {
        let (x, gain) = (Values::of(x), Values::of(gain));
        let mut out = Values::blank(x.rows(), x.width());
        out.each_row().for_each(|(row, out)| rows::rms_norm(out, x.row(row), &gain, epsilon));
        out.into()
    }

    fn rms_norm_backward(x: Matrix, gain: Matrix, epsilon: f32, gradient: Matrix) -> Matrix {
        let (x, gain, mut gradient) = (Values::of(x), Values::of(gain), Values::of(gradient));
        gradient.each_row().for_each(|(row, gradient)| {
            rows::rms_norm_backward(gradient, x.row(row), &gain, epsilon);
        });
        gradient.into()
    }

    fn rotate(qkv: Matrix, angles: &Angles<Self>, heads: Heads) -> Matrix {
        let (cos, sin) = (Values::of(angles.cos.clone()), Values::of(angles.sin.clone()));
        let (mut qkv, width) = (Values::of(qkv), heads.query_width() + heads.key_width());
        qkv.each_row().for_each(|(row, qkv)| {
            rows::rotate(qkv[..width].chunks_exact_mut(heads.size), cos.row(row), sin.row(row));
        });
        qkv.into()
    }

    fn prepare_heads(
        qkv: Matrix,
        work: HeadWork<Self>,
        store: Option<(&Self::Attention, &mut CacheOf<Self>)>,
    ) -> Matrix {
        let qkv = work.apply(qkv);
        store.into_iter().for_each(|(attention, cache)| attention.store(qkv.clone(), cache));
        qkv
    }

    fn gated(gate_up: Matrix, activation: Activation) -> Matrix {
        if activation != Activation::Silu {
            return plain::gated(gate_up, activation);
        }
        let gate_up = Values::of(gate_up);
        let mut out = Values::blank(gate_up.rows(), gate_up.width() / 2);
        out.each_row().for_each(|(row, out)| rows::swiglu(out, gate_up.row(row)));
        out.into()
    }

    fn gated_backward(gate_up: Matrix, activation: Activation, gradient: Matrix) -> Matrix {
        if activation != Activation::Silu {
            return plain::gated_backward(gate_up, activation, gradient);
        }
        let (mut gate_up, gradient) = (Values::of(gate_up), Values::of(gradient));
        gate_up.each_row().for_each_init(Vec::new, |space, (row, gate_up)| {
            rows::swiglu_backward(gate_up, gradient.row(row), space);
        });
        gate_up.into()
    }

    fn score(logits: Matrix, temperatures: &[f32], picks: &[Pick]) -> (Matrix, Matrix) {
        let mut values = Values::of(logits);
        let scored = values.each_row().map_init(Vec::new, |logits, (row, weights)| {
            weights.clone_into(logits);
            let distribution = Distribution::new(logits, temperatures[row], weights);
            let entropy = distribution.entropy();
            let scores: Vec<_> = (picks.iter().filter(|pick| pick.row == row))
                .flat_map(|pick| [distribution.log_prob(pick.token), entropy])
                .collect();
            let normalizer = distribution.normalizer();
            slices::scale(weights, normalizer);
            scores
        });
        (upload(scored.flatten_iter().collect(), [picks.len(), 2], &FlexDevice), values.into())
    }

    fn score_backward(
        probabilities: Matrix,
        temperatures: &[f32],
        picks: &[Pick],
        grad_log_probs: Matrix,
    ) -> Matrix {
        let (pick_terms, row_factors) =
            logit_gradient_parts(temperatures, picks, &Values::of(grad_log_probs));
        let mut values = Values::of(probabilities);
        values.each_row().for_each(|(row, values)| slices::scale(values, row_factors[row]));
        let width = values.width();
        for (pick, term) in picks.iter().zip(pick_terms) {
            values[pick.row * width + pick.token as usize] += term;
        }
        values.into()
    }
}
