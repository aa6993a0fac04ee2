//! The operations that work on each row alone: norms, rotary embeddings and SwiGLU.

use burn_cubecl::CubeRuntime;
use cubecl::prelude::*;

use super::launch::{Buffer, THREADS, combine, cubes, element, elements, threads};
use super::matrix::Matrix;
use crate::config::Heads;

pub fn rms_norm<R: CubeRuntime>(x: Matrix<R>, gain: Matrix<R>, epsilon: f32) -> Matrix<R> {
    let (x, gain) = (Buffer::of(x), Buffer::of(gain).arg());
    let [rows, width] = x.dims();
    let out = x.blank(rows, width);
    normalise::launch(x.client(), cubes(rows), threads(), x.arg(), gain, epsilon, out.arg());
    out.into_matrix()
}

pub fn rms_norm_backward<R: CubeRuntime>(
    x: Matrix<R>,
    gain: Matrix<R>,
    epsilon: f32,
    gradient: Matrix<R>,
) -> Matrix<R> {
    let (x, gain, gradient) = (Buffer::of(x), Buffer::of(gain).arg(), Buffer::of(gradient).arg());
    let [rows, width] = x.dims();
    let (out, grid) = (x.blank(rows, width), cubes(rows));
    normalise_backward::launch(
        x.client(),
        grid,
        threads(),
        x.arg(),
        gain,
        epsilon,
        gradient,
        out.arg(),
    );
    out.into_matrix()
}

pub fn rotate<R: CubeRuntime>(
    qkv: Matrix<R>,
    cos: Matrix<R>,
    sin: Matrix<R>,
    heads: Heads,
) -> Matrix<R> {
    let (qkv, cos, sin) = (Buffer::of(qkv), Buffer::of(cos).arg(), Buffer::of(sin).arg());
    let ([rows, width], rotated_width) = (qkv.dims(), heads.query_width() + heads.key_width());
    let (out, grid) = (qkv.blank(rows, width), elements(rows * width));
    rotate_heads::launch(
        qkv.client(),
        grid,
        threads(),
        qkv.arg(),
        cos,
        sin,
        rotated_width,
        out.arg(),
    );
    out.into_matrix()
}

pub fn swiglu<R: CubeRuntime>(gate_up: Matrix<R>) -> Matrix<R> {
    let gate_up = Buffer::of(gate_up);
    let [rows, width] = gate_up.dims();
    let (out, grid) = (gate_up.blank(rows, width / 2), elements(rows * width / 2));
    gated::launch(out.client(), grid, threads(), gate_up.arg(), out.arg());
    out.into_matrix()
}

pub fn swiglu_backward<R: CubeRuntime>(gate_up: Matrix<R>, gradient: Matrix<R>) -> Matrix<R> {
    let (gate_up, gradient) = (Buffer::of(gate_up), Buffer::of(gradient).arg());
    let [rows, width] = gate_up.dims();
    let (out, grid) = (gate_up.blank(rows, width), elements(rows * width / 2));
    gated_backward::launch(out.client(), grid, threads(), gate_up.arg(), gradient, out.arg());
    out.into_matrix()
}

/// One over the root mean square of this cube's row.
#[cube]
fn inverse_rms(x: &Tensor<f32>, epsilon: f32) -> f32 {
    let mut squares = 0.0f32;
    for column in range_stepped(UNIT_POS as usize, x.shape(1), THREADS) {
        let value = x[CUBE_POS * x.stride(0) + column];
        squares += value * value;
    }
    1.0 / f32::sqrt(combine(squares, THREADS, false) / x.shape(1) as f32 + epsilon)
}

#[cube(launch)]
fn normalise(x: &Tensor<f32>, gain: &Tensor<f32>, epsilon: f32, out: &mut Tensor<f32>) {
    let (row, width) = (CUBE_POS, x.shape(1));
    if row < x.shape(0) {
        let scale = inverse_rms(x, epsilon);
        for column in range_stepped(UNIT_POS as usize, width, THREADS) {
            out[row * width + column] = x[row * x.stride(0) + column] * scale * gain[column];
        }
    }
}

#[cube(launch)]
fn normalise_backward(
    x: &Tensor<f32>,
    gain: &Tensor<f32>,
    epsilon: f32,
    gradient: &Tensor<f32>,
    out: &mut Tensor<f32>,
) {
    let (row, width) = (CUBE_POS, x.shape(1));
    if row < x.shape(0) {
        let scale = inverse_rms(x, epsilon);
        let (x_at, gradient_at) = (row * x.stride(0), row * gradient.stride(0));
        let mut sum = 0.0f32;
        for column in range_stepped(UNIT_POS as usize, width, THREADS) {
            sum += gradient[gradient_at + column] * gain[column] * x[x_at + column] * scale;
        }
        let along = combine(sum, THREADS, false) / width as f32;
        for column in range_stepped(UNIT_POS as usize, width, THREADS) {
            let grad_unit = gradient[gradient_at + column] * gain[column];
            out[row * width + column] = (grad_unit - x[x_at + column] * scale * along) * scale;
        }
    }
}

#[cube(launch)]
fn rotate_heads(
    qkv: &Tensor<f32>,
    cos: &Tensor<f32>,
    sin: &Tensor<f32>,
    rotated_width: usize,
    out: &mut Tensor<f32>,
) {
    let index = element();
    if index < out.len() {
        let (row, column, half) = (index / qkv.shape(1), index % qkv.shape(1), cos.shape(1));
        let at = row * qkv.stride(0) + column;
        let mut value = qkv[at];
        if column < rotated_width {
            let sine = sin[row * sin.stride(0) + column % half];
            value *= cos[row * cos.stride(0) + column % half];
            if column % (2 * half) < half {
                value -= qkv[at + half] * sine;
            } else {
                value += qkv[at - half] * sine;
            }
        }
        out[index] = value;
    }
}

#[cube]
fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + f32::exp(f32::min(-x, 80.0)))
}

#[cube(launch)]
fn gated(gate_up: &Tensor<f32>, out: &mut Tensor<f32>) {
    let (index, half) = (element(), out.shape(1));
    if index < out.len() {
        let at = index / half * gate_up.stride(0) + index % half;
        out[index] = gate_up[at] * sigmoid(gate_up[at]) * gate_up[at + half];
    }
}

#[cube(launch)]
fn gated_backward(gate_up: &Tensor<f32>, gradient: &Tensor<f32>, out: &mut Tensor<f32>) {
    let (index, half) = (element(), gradient.shape(1));
    if index < gradient.len() {
        let (row, column) = (index / half, index % half);
        let at = row * gate_up.stride(0) + column;
        let (gate_sigmoid, grad_output) =
            (sigmoid(gate_up[at]), gradient[row * gradient.stride(0) + column]);
        let silu = gate_up[at] * gate_sigmoid;
        out[2 * half * row + column] =
            grad_output * gate_up[at + half] * (gate_sigmoid + silu * (1.0 - gate_sigmoid));
        out[2 * half * row + half + column] = grad_output * silu;
    }
}
