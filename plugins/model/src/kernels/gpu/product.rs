//! Matrix products in f32: those of an adapter, and all others on a GPU without tensor cores.
//!
//! Burn's own would round f32 to TF32 on CUDA, and cannot add to a matrix in the same launch.

use burn_cubecl::CubeRuntime;
use cubecl::prelude::*;

use super::launch::{Buffer, THREADS, cubes, threads};
use super::matrix::{Backend, Matrix};
use crate::kernels::interface::Weight;
use crate::kernels::transfer::{indices, upload};

/// Each thread computes `SIDE × SIDE` outputs.
const SIDE: usize = 4;
/// A long sum is split among this many threads, since a thin product has few outputs to share out.
const SPLITS: usize = 32;

/// `sum + left · right`.
pub fn product<R: CubeRuntime>(
    sum: Option<Matrix<R>>,
    left: Matrix<R>,
    right: Matrix<R>,
) -> Matrix<R> {
    let (left, right, adds) = (Buffer::strided(left), Buffer::strided(right), sum.is_some());
    let ([rows, depth], [_, width]) = (left.dims(), right.dims());
    let out = match sum.map(Buffer::of) {
        Some(sum) if sum.0.can_mut() => sum,
        Some(shared) => Buffer(shared.0.copy()),
        None => left.blank(rows, width),
    };
    let lanes = if depth > 2 * SPLITS { THREADS / SPLITS } else { THREADS };
    let grid = cubes(rows.div_ceil(SIDE) * width.div_ceil(SIDE * lanes));
    let (left, right) = (left.arg(), right.arg());
    multiply::launch(out.client(), grid, threads(), left, right, out.arg(), lanes, adds);
    out.into_matrix()
}

/// A cube computes `SIDE` rows and `SIDE × lanes` columns.
#[cube(launch)]
fn multiply(
    left: &Tensor<f32>,
    right: &Tensor<f32>,
    out: &mut Tensor<f32>,
    #[comptime] lanes: usize,
    #[comptime] adds: bool,
) {
    let (rows, width, splits) = (out.shape(0), out.shape(1), comptime![THREADS / lanes]);
    let across = width.div_ceil(SIDE * lanes);
    let (top, first) = (CUBE_POS / across * SIDE, CUBE_POS % across * SIDE * lanes);
    let (lane, split) = (UNIT_POS as usize % lanes, UNIT_POS as usize / lanes);

    let mut sums = Array::<f32>::new(comptime![SIDE * SIDE]);
    #[unroll]
    for cell in 0..comptime![SIDE * SIDE] {
        sums[cell] = 0.0;
    }
    for step in range_stepped(split, left.shape(1), splits) {
        let mut factors = Array::<f32>::new(SIDE);
        #[unroll]
        for x in 0..SIDE {
            let column = usize::min(first + x * lanes + lane, width - 1);
            factors[x] = right[step * right.stride(0) + column * right.stride(1)];
        }
        #[unroll]
        for y in 0..SIDE {
            let value =
                left[usize::min(top + y, rows - 1) * left.stride(0) + step * left.stride(1)];
            #[unroll]
            for x in 0..SIDE {
                sums[y * SIDE + x] += value * factors[x];
            }
        }
    }

    let mut shared = SharedMemory::<f32>::new(comptime![SIDE * SIDE * THREADS]);
    #[unroll]
    for cell in 0..comptime![SIDE * SIDE] {
        shared[(split * SIDE * SIDE + cell) * lanes + lane] = sums[cell];
    }
    sync_cube();
    let outputs = comptime![SIDE * SIDE * lanes];
    for output in range_stepped(UNIT_POS as usize, outputs, THREADS) {
        let (row, column) = (top + output / (SIDE * lanes), first + output % (SIDE * lanes));
        if row < rows && column < width {
            let mut sum = 0.0f32;
            for part in 0..splits {
                sum += shared[part * outputs + output];
            }
            let at = row * out.stride(0) + column;
            if adds {
                sum += out[at];
            }
            out[at] = sum;
        }
    }
}

/// A frozen matrix in f32.
pub struct FullWeight<R: CubeRuntime>(Matrix<R>);

impl<R: CubeRuntime> Weight<Backend<R>> for FullWeight<R> {
    fn new(values: Vec<f32>, shape: [usize; 2], device: &R::Device) -> Self {
        Self(upload(values, shape, device))
    }

    fn forward(&self, x: Matrix<R>) -> Matrix<R> {
        product(None, x, self.0.clone().transpose())
    }

    fn backward(&self, gradient: Matrix<R>) -> Matrix<R> {
        product(None, gradient, self.0.clone())
    }

    fn rows(&self, rows: &[usize]) -> Matrix<R> {
        self.0.clone().select(0, indices(rows.iter().copied(), &self.0.device()))
    }
}
