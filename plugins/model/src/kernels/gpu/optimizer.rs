//! The gradient's norm, and a step of AdamW.

use burn::tensor::DType;
use burn_cubecl::CubeRuntime;
use cubecl::prelude::*;

use super::buffer::Buffer;
use super::launch::{THREADS, combine, cubes, element, elements, thread, threads};
use super::matrix::{Backend, Matrix};
use crate::kernels::adamw::{BETA_1, BETA_2, EPSILON, Factors, State};

/// The values whose squares one cube sums.
const RUN: usize = 256 * THREADS;

pub fn sums_of_squares<R: CubeRuntime>(x: Matrix<R>) -> Matrix<R> {
    let x = Buffer::of(x);
    let runs = x.dims().iter().product::<usize>().div_ceil(RUN);
    let out = x.blank(DType::F32, runs, 1);
    sum_squares::launch(x.client(), cubes(runs), threads(), x.arg(), out.arg());
    out.into_matrix()
}

/// The moments are changed in place. The old weights are not, since a sampler may hold them.
pub fn adamw<R: CubeRuntime>(
    state: State<Backend<R>>,
    gradient: Matrix<R>,
    factors: Factors,
) -> State<Backend<R>> {
    let (old, gradient) = (Buffer::of(state.weights), Buffer::of(gradient));
    let [mean, mean_square] = [state.mean, state.mean_square].map(Buffer::writable);
    let ([rows, width], Factors { clip, kept, rate, unbias_square }) = (old.dims(), factors);
    let new = old.blank(DType::F32, rows, width);
    step::launch(
        old.client(),
        elements(rows * width),
        threads(),
        old.arg(),
        gradient.arg(),
        mean.arg(),
        mean_square.arg(),
        new.arg(),
        clip,
        kept,
        rate,
        unbias_square,
    );
    let [weights, mean, mean_square] = [new, mean, mean_square].map(Buffer::into_matrix);
    State { weights, mean, mean_square }
}

#[cube(launch)]
fn sum_squares(x: &Array<f32>, out: &mut Array<f32>) {
    let mut own = 0.0f32;
    for at in
        range_stepped(CUBE_POS * RUN + thread(), usize::min((CUBE_POS + 1) * RUN, x.len()), THREADS)
    {
        own += x[at] * x[at];
    }
    let sum = combine(own, false);
    if thread() == 0 && CUBE_POS < out.len() {
        out[CUBE_POS] = sum;
    }
}

#[cube(launch)]
fn step(
    old: &Array<f32>,
    gradient: &Array<f32>,
    means: &mut Array<f32>,
    mean_squares: &mut Array<f32>,
    new: &mut Array<f32>,
    clip: f32,
    kept: f32,
    rate: f32,
    unbias_square: f32,
) {
    let at = element();
    if at < old.len() {
        let gradient = gradient[at] * clip;
        let mean =
            means[at] * comptime![BETA_1 as f32] + gradient * comptime![(1.0 - BETA_1) as f32];
        let square = mean_squares[at] * comptime![BETA_2 as f32]
            + gradient * gradient * comptime![(1.0 - BETA_2) as f32];
        let spread = f32::sqrt(square * unbias_square) + comptime![EPSILON as f32];
        new[at] = old[at] * kept - mean / spread * rate;
        means[at] = mean;
        mean_squares[at] = square;
    }
}
