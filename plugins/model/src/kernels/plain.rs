//! The row-wise operations in plain tensor operations. They define what a device's own must give.

use std::ops::Range;

use burn::tensor::activation::sigmoid;
use burn::tensor::backend::Backend;
use burn::tensor::{Tensor, s};

use crate::config::{Activation, Heads};

/// Twice the root of 2/π, and that times 0.044715.
const GELU_LINEAR: f32 = 1.595_769_2;
const GELU_CUBIC: f32 = GELU_LINEAR * 0.044_715;

/// `x` times `factor`, which is 1 in most models.
pub fn scaled<B: Backend>(x: Tensor<B, 2>, factor: f32) -> Tensor<B, 2> {
    if factor == 1.0 { x } else { x * factor }
}

/// The queries, the keys and the values.
pub fn split_heads<B: Backend>(qkv: Tensor<B, 2>, heads: Heads) -> [Tensor<B, 2>; 3] {
    let (keys, values) = (heads.query_width(), heads.query_width() + heads.key_width());
    [0..keys, keys..values, values..heads.row_width()].map(|part| qkv.clone().slice(s![.., part]))
}

pub fn rotate<B: Backend>(
    qkv: Tensor<B, 2>,
    cos: Tensor<B, 2>,
    sin: Tensor<B, 2>,
    heads: Heads,
) -> Tensor<B, 2> {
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

/// Both activations are `x · sigmoid(a·x + b·x³)`. These are `a` and `b`.
pub fn coefficients(activation: Activation) -> (f32, f32) {
    match activation {
        Activation::Silu => (1.0, 0.0),
        Activation::Gelu => (GELU_LINEAR, GELU_CUBIC),
    }
}

pub fn gated<B: Backend>(gate_up: Tensor<B, 2>, activation: Activation) -> Tensor<B, 2> {
    let (gate, up) = halves(gate_up);
    openness(gate.clone(), activation) * gate * up
}

pub fn gated_backward<B: Backend>(
    gate_up: Tensor<B, 2>,
    activation: Activation,
    gradient: Tensor<B, 2>,
) -> Tensor<B, 2> {
    let ((gate, up), (linear, cubic)) = (halves(gate_up), coefficients(activation));
    let open = openness(gate.clone(), activation);
    let inner_derivative = gate.clone().square() * (3.0 * cubic) + linear;
    let activated = gate * open.clone();
    let derivative = open.clone() + activated.clone() * (1.0 - open) * inner_derivative;
    Tensor::cat(vec![gradient.clone() * up * derivative, gradient * activated], 1)
}

fn openness<B: Backend>(x: Tensor<B, 2>, activation: Activation) -> Tensor<B, 2> {
    let (linear, cubic) = coefficients(activation);
    sigmoid((x.clone().square() * cubic + linear) * x)
}

fn halves<B: Backend>(x: Tensor<B, 2>) -> (Tensor<B, 2>, Tensor<B, 2>) {
    let half = x.dims()[1] / 2;
    (x.clone().slice(s![.., ..half]), x.slice(s![.., half..]))
}
