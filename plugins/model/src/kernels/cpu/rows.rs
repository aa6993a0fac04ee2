//! The operations that treat each token's row on its own. They are simple loops that the compiler
//! vectorizes, with `rten-vecmath` for the exponentials.

use rten_simd::SimdUnaryOp;
use rten_vecmath::{Sigmoid, Silu};

use crate::kernels::slices::{dot, multiply, vectorized};

fn inverse_rms(x: &[f32], epsilon: f32) -> f32 {
    (dot(x, x) / x.len() as f32 + epsilon).sqrt().recip()
}

pub fn rms_norm(out: &mut [f32], x: &[f32], gain: &[f32], epsilon: f32) {
    let inv_rms = inverse_rms(x, epsilon);
    vectorized! {
        for ((out, x), gain) in out.iter_mut().zip(x).zip(gain) {
            *out = x * inv_rms * gain;
        }
    }
}

/// Turns a layer's `output` into the stream after it.
pub fn join(output: &mut [f32], multiplier: f32, stream: &[f32]) {
    vectorized! {
        for (output, stream) in output.iter_mut().zip(stream) {
            *output = *output * multiplier + stream;
        }
    }
}

/// Turns the gradient of the output into that of `x`.
pub fn rms_norm_backward(gradient: &mut [f32], x: &[f32], gain: &[f32], epsilon: f32) {
    let inv_rms = inverse_rms(x, epsilon);
    multiply(gradient, gain);
    let along = dot(gradient, x) * inv_rms * inv_rms / x.len() as f32;
    vectorized! {
        for (gradient, x) in gradient.iter_mut().zip(x) {
            *gradient = (*gradient - x * along) * inv_rms;
        }
    }
}

pub fn rotate<'a>(heads: impl Iterator<Item = &'a mut [f32]>, cos: &[f32], sin: &[f32]) {
    for head in heads {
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

/// Replaces the gate and up by their gradients. `sigmoid` is working space.
pub fn swiglu_backward(gate_up: &mut [f32], gradient: &[f32], sigmoid: &mut Vec<f32>) {
    let (gate, up) = gate_up.split_at_mut(gradient.len());
    gate.clone_into(sigmoid);
    Sigmoid {}.map_mut(sigmoid);
    vectorized! {
        let pairs = gate.iter_mut().zip(up).zip(gradient.iter().zip(&*sigmoid));
        for ((gate, up), (gradient, sigmoid)) in pairs {
            let silu = *gate * sigmoid;
            (*gate, *up) = (gradient * *up * (sigmoid + silu * (1.0 - sigmoid)), gradient * silu);
        }
    }
}
