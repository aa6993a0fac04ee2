//! The operations that treat each token's row on its own. They are simple loops that the compiler
//! vectorizes, with `rten-vecmath` for the exponentials.

use rten_simd::SimdUnaryOp;
use rten_vecmath::{Sigmoid, Silu};

pub fn dot(left: &[f32], right: &[f32]) -> f32 {
    // Separate sums, since the compiler may not reorder a single one into vectors.
    let ((left, left_rest), (right, right_rest)) =
        (left.as_chunks::<16>(), right.as_chunks::<16>());
    let mut sums = [0.0; 16];
    for (left, right) in left.iter().zip(right) {
        sums = std::array::from_fn(|lane| sums[lane] + left[lane] * right[lane]);
    }
    let rest = left_rest.iter().zip(right_rest).map(|(left, right)| left * right);
    sums.into_iter().chain(rest).sum()
}

pub fn add(sum: &mut [f32], values: &[f32]) {
    sum.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
}

pub fn scale(values: &mut [f32], factor: f32) {
    values.iter_mut().for_each(|value| *value *= factor);
}

pub fn multiply(values: &mut [f32], factors: &[f32]) {
    values.iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor);
}

fn inverse_rms(x: &[f32], epsilon: f32) -> f32 {
    (dot(x, x) / x.len() as f32 + epsilon).sqrt().recip()
}

pub fn rms_norm(out: &mut [f32], x: &[f32], gain: &[f32], epsilon: f32) {
    let shrink = inverse_rms(x, epsilon);
    for ((out, x), gain) in out.iter_mut().zip(x).zip(gain) {
        *out = x * shrink * gain;
    }
}

/// Turns the gradient of the output into that of `x`.
pub fn rms_norm_backward(gradient: &mut [f32], x: &[f32], gain: &[f32], epsilon: f32) {
    let shrink = inverse_rms(x, epsilon);
    multiply(gradient, gain);
    let along = dot(gradient, x) * shrink * shrink / x.len() as f32;
    for (gradient, x) in gradient.iter_mut().zip(x) {
        *gradient = (*gradient - x * along) * shrink;
    }
}

pub fn rotate(heads: &mut [f32], cos: &[f32], sin: &[f32]) {
    for head in heads.chunks_exact_mut(2 * cos.len()) {
        let (xs, ys) = head.split_at_mut(cos.len());
        for ((x, y), (cos, sin)) in xs.iter_mut().zip(ys).zip(cos.iter().zip(sin)) {
            (*x, *y) = (*x * cos - *y * sin, *y * cos + *x * sin);
        }
    }
}

pub fn swiglu(out: &mut [f32], gate_up: &[f32]) {
    let (gate, up) = gate_up.split_at(out.len());
    out.copy_from_slice(gate);
    Silu {}.map_mut(out);
    multiply(out, up);
}

/// Replaces the gate and up by their gradients. `open` is working space.
pub fn swiglu_backward(gate_up: &mut [f32], gradient: &[f32], open: &mut Vec<f32>) {
    let (gate, up) = gate_up.split_at_mut(gradient.len());
    gate.clone_into(open);
    Sigmoid {}.map_mut(open);
    for ((gate, up), (gradient, open)) in gate.iter_mut().zip(up).zip(gradient.iter().zip(&*open)) {
        let silu = *gate * open;
        (*gate, *up) = (gradient * *up * (open + silu * (1.0 - open)), gradient * silu);
    }
}
