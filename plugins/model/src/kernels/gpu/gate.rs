//! The gate of the MLP.

use burn_cubecl::CubeRuntime;
use cubecl::prelude::*;

use super::buffer::Buffer;
use super::launch::{element, elements, threads};
use super::matrix::Matrix;
use crate::config::Activation;
use crate::kernels::plain::coefficients;

pub fn gated<R: CubeRuntime>(gate_up: Matrix<R>, activation: Activation) -> Matrix<R> {
    let gate_up = Buffer::of(gate_up);
    let ([rows, width], dtype) = (gate_up.dims(), gate_up.dtype());
    let (out, grid) = (gate_up.blank(dtype, rows, width / 2), elements(rows * width / 2));
    gate::launch(
        out.client(),
        grid,
        threads(),
        gate_up.arg(),
        out.arg(),
        width / 2,
        activation,
        dtype.into(),
    );
    out.into_matrix()
}

pub fn gated_backward<R: CubeRuntime>(
    gate_up: Matrix<R>,
    activation: Activation,
    gradient: Matrix<R>,
) -> Matrix<R> {
    let values = Buffer::writable(gate_up);
    let ([rows, width], dtype) = (values.dims(), values.dtype());
    let (gradient, grid) = (Buffer::in_type(gradient, dtype).arg(), elements(rows * width / 2));
    gate_backward::launch(
        values.client(),
        grid,
        threads(),
        gradient,
        values.arg(),
        width / 2,
        activation,
        dtype.into(),
    );
    values.into_matrix()
}

#[cube]
fn openness(x: f32, #[comptime] activation: Activation) -> f32 {
    let (linear, cubic) =
        (comptime![coefficients(activation).0], comptime![coefficients(activation).1]);
    1.0 / (1.0 + f32::exp(f32::min(-(x * x * cubic + linear) * x, 80.0)))
}

#[cube]
pub fn activated(x: f32, #[comptime] activation: Activation) -> f32 {
    x * openness(x, activation)
}

#[cube(launch)]
fn gate<E: Float>(
    gate_up: &Array<E>,
    out: &mut Array<E>,
    half: usize,
    #[comptime] activation: Activation,
    #[define(E)] _type: StorageType,
) {
    let index = element();
    if index < out.len() {
        let at = index + index / half * half;
        let gate = activated(f32::cast_from(gate_up[at]), activation);
        out[index] = E::cast_from(gate * f32::cast_from(gate_up[at + half]));
    }
}

/// Replaces `gate_up` by its gradient.
#[cube(launch)]
fn gate_backward<E: Float>(
    gradient: &Array<E>,
    gate_up: &mut Array<E>,
    half: usize,
    #[comptime] activation: Activation,
    #[define(E)] _type: StorageType,
) {
    let (linear, cubic) =
        (comptime![coefficients(activation).0], comptime![coefficients(activation).1]);
    let index = element();
    if index < gradient.len() {
        let (at, gradient) = (index + index / half * half, f32::cast_from(gradient[index]));
        let (gate, up) = (f32::cast_from(gate_up[at]), f32::cast_from(gate_up[at + half]));
        let open = openness(gate, activation);
        let derivative = open + gate * open * (1.0 - open) * (gate * gate * 3.0 * cubic + linear);
        gate_up[at] = E::cast_from(gradient * up * derivative);
        gate_up[at + half] = E::cast_from(gradient * gate * open);
    }
}
