//! Norms, alone or with the residual stream. A cube takes one row.

use burn::tensor::DType;
use burn_cubecl::CubeRuntime;
use cubecl::prelude::*;

use super::buffer::Buffer;
use super::launch::{Given, THREADS, combine, cubes, thread, threads};
use super::matrix::{Backend, Matrix};
use crate::kernels::{Gain, Joint, Kernels, Stream};

pub fn rms_norm<R: CubeRuntime>(
    x: Matrix<R>,
    gain: Matrix<R>,
    epsilon: f32,
    result: DType,
) -> Matrix<R> {
    let (x, gain) = (Buffer::of(x), Buffer::of(gain).arg());
    let ([rows, width], types) = (x.dims(), [x.dtype().into(), result.into()]);
    let out = x.blank(result, rows, width);
    normalise::launch(x.client(), cubes(rows), threads(), x.arg(), gain, epsilon, out.arg(), types);
    out.into_matrix()
}

/// In the type of `x`.
pub fn rms_norm_backward<R: CubeRuntime>(
    x: Matrix<R>,
    gain: Matrix<R>,
    epsilon: f32,
    gradient: Matrix<R>,
) -> Matrix<R> {
    let (x, gain, gradient) = (Buffer::of(x), Buffer::of(gain).arg(), Buffer::of(gradient));
    let ([rows, width], types) = (x.dims(), [x.dtype().into(), gradient.dtype().into()]);
    let (out, grid) = (x.blank(x.dtype(), rows, width), cubes(rows));
    normalise_backward::launch(
        x.client(),
        grid,
        threads(),
        x.arg(),
        gain,
        epsilon,
        gradient.arg(),
        out.arg(),
        types,
    );
    out.into_matrix()
}

pub fn join<R: CubeRuntime, K: Kernels<Backend = Backend<R>>>(
    stream: Matrix<R>,
    output: Matrix<R>,
    joint: Joint<K>,
) -> Stream<K> {
    let (stream, output) = (Buffer::of(stream), Buffer::of(output));
    let ([rows, width], dtype) = (stream.dims(), output.dtype());
    let [values, input] = [DType::F32, dtype].map(|dtype| stream.blank(dtype, rows, width));
    join_stream::launch(
        stream.client(),
        cubes(rows),
        threads(),
        stream.arg(),
        output.arg(),
        joint.output_norm.map(gain_arg).into(),
        joint.multiplier,
        joint.next_norm.map(gain_arg).into(),
        values.arg(),
        input.arg(),
        width,
        Given([joint.output_norm.is_some(), joint.next_norm.is_some()]),
        dtype.into(),
    );
    Stream { values: values.into_matrix(), input: input.into_matrix() }
}

/// A [`Gain`], in a kernel.
#[derive(CubeType, CubeLaunch)]
pub struct Norm {
    pub gain: Array<f32>,
    pub epsilon: f32,
}

pub fn gain_arg<R: CubeRuntime, K: Kernels<Backend = Backend<R>>>(gain: &Gain<K>) -> NormLaunch<R> {
    NormLaunch::new(Buffer::of(gain.values.clone()).arg(), gain.epsilon)
}

/// One over the root mean square of this cube's row.
#[cube]
fn inverse_rms<E: Float>(x: &Array<E>, width: usize, epsilon: f32) -> f32 {
    let mut squares = 0.0f32;
    for column in range_stepped(thread(), width, THREADS) {
        let value = f32::cast_from(x[CUBE_POS * width + column]);
        squares += value * value;
    }
    1.0 / f32::sqrt(combine(squares, false) / width as f32 + epsilon)
}

#[cube]
fn write_normed<I: Float, O: Float>(
    x: &Array<I>,
    gain: &Array<f32>,
    epsilon: f32,
    out: &mut Array<O>,
) {
    let width = gain.len();
    let scale = inverse_rms(x, width, epsilon);
    for column in range_stepped(thread(), width, THREADS) {
        let at = CUBE_POS * width + column;
        out[at] = O::cast_from(f32::cast_from(x[at]) * scale * gain[column]);
    }
}

#[cube(launch)]
fn normalise<I: Float, O: Float>(
    x: &Array<I>,
    gain: &Array<f32>,
    epsilon: f32,
    out: &mut Array<O>,
    #[define(I, O)] _types: [StorageType; 2],
) {
    if CUBE_POS * gain.len() < x.len() {
        write_normed(x, gain, epsilon, out);
    }
}

#[cube(launch)]
fn normalise_backward<I: Float, G: Float>(
    x: &Array<I>,
    gain: &Array<f32>,
    epsilon: f32,
    gradient: &Array<G>,
    out: &mut Array<I>,
    #[define(I, G)] _types: [StorageType; 2],
) {
    let (start, width) = (CUBE_POS * gain.len(), gain.len());
    if start < x.len() {
        let scale = inverse_rms(x, width, epsilon);
        let mut sum = 0.0f32;
        for column in range_stepped(thread(), width, THREADS) {
            let unit = f32::cast_from(x[start + column]) * scale;
            sum += f32::cast_from(gradient[start + column]) * gain[column] * unit;
        }
        let along = combine(sum, false) / width as f32;
        for column in range_stepped(thread(), width, THREADS) {
            let unit = f32::cast_from(x[start + column]) * scale;
            let grad_unit = f32::cast_from(gradient[start + column]) * gain[column];
            out[start + column] = I::cast_from((grad_unit - unit * along) * scale);
        }
    }
}

#[cube(launch)]
fn join_stream<E: Float>(
    stream: &Array<f32>,
    output: &Array<E>,
    output_norm: &ComptimeOption<Norm>,
    multiplier: f32,
    next_norm: &ComptimeOption<Norm>,
    values: &mut Array<f32>,
    input: &mut Array<E>,
    width: usize,
    #[comptime] _given: Given<2>,
    #[define(E)] _type: StorageType,
) {
    let start = CUBE_POS * width;
    if start < stream.len() {
        let mut scale = multiplier;
        #[comptime]
        if let ComptimeOption::Some(norm) = output_norm {
            scale *= inverse_rms(output, width, norm.epsilon);
        }
        for column in range_stepped(thread(), width, THREADS) {
            let mut added = f32::cast_from(output[start + column]) * scale;
            #[comptime]
            if let ComptimeOption::Some(norm) = output_norm {
                added *= norm.gain[column];
            }
            let sum = stream[start + column] + added;
            values[start + column] = sum;
            input[start + column] = E::cast_from(sum);
        }
        // Each thread reads back only what it wrote itself.
        #[comptime]
        if let ComptimeOption::Some(norm) = next_norm {
            write_normed(values, &norm.gain, norm.epsilon, input);
        }
    }
}
