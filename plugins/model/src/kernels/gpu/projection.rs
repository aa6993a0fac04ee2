//! A linear layer for few rows, in one launch with its bias, its adapter and its gate.
//!
//! Such a product is bound by reading the weights. So each cube takes only 16 outputs, and its
//! threads share out their long sums. The adapter's `A` is read as some more rows of weights.

use burn::tensor::DType;
use burn_cubecl::CubeRuntime;
use cubecl::cmma::{self, MatrixIdent, MatrixLayout};
use cubecl::prelude::*;

use super::buffer::Buffer;
use super::gate::activated;
use super::launch::{Given, PLANE, PLANES, SIDE, THREADS, cubes, thread, threads};
use super::matrix::Matrix;
use super::tile::{zero_block, zero_cells};
use crate::config::Activation;

/// An adapter with more ranks than this, over all of a layer's projections, is applied apart.
pub const MAX_RANKS: usize = 64;
/// So many blocks of sums fit in a plane's registers.
const MAX_BLOCKS: usize = 16;
/// A plane has this many steps' loads in flight.
const UNROLL: usize = 4;

/// Whether `[rows, depth] · [outputs, depth]ᵀ` is best done here.
pub fn suits(dtype: DType, rows: usize, depth: usize, outputs: usize) -> bool {
    let few = if dtype == DType::BF16 { 256 } else { 64 };
    depth.is_multiple_of(SIDE) && (rows <= few || outputs <= MAX_RANKS)
}

/// What a layer has beside its weights. All are in the type of the weights.
pub struct Extras<R: CubeRuntime> {
    pub bias: Option<Buffer<R>>,
    /// `[ranks, inputs]` and `[ranks, outputs]`
    pub lora: Option<[Buffer<R>; 2]>,
    pub gate: Option<Activation>,
}

/// A cube's work is a grid of blocks. Across it lie those of the weights, and then the adapter's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Blocks {
    down: usize,
    /// The rows of a block that are computed. Tensor cores always take all.
    rows: usize,
    ranks: usize,
    gate: Option<Activation>,
    is_half: bool,
}

impl Blocks {
    /// A gated layer has one for the gate, and one for what that multiplies.
    fn of_weights(self) -> usize {
        1 + usize::from(self.gate.is_some())
    }

    fn across(self) -> usize {
        self.of_weights() + self.ranks.div_ceil(SIDE)
    }
}

/// `x · weightᵀ`
pub fn plain<R: CubeRuntime>(x: Buffer<R>, weight: Buffer<R>, result: DType) -> Matrix<R> {
    project(x, weight, Extras { bias: None, lora: None, gate: None }, result)
}

pub fn project<R: CubeRuntime>(
    x: Buffer<R>,
    weight: Buffer<R>,
    extras: Extras<R>,
    result: DType,
) -> Matrix<R> {
    let (x, weight, Extras { bias, lora, gate }) =
        (x.with_spare_rows(), weight.with_spare_rows(), extras);
    let [a, b] = lora.map_or([None, None], |[a, b]| [Some(a.with_spare_rows()), Some(b)]);
    let ([rows, depth], is_half) = (x.dims(), x.dtype() == DType::BF16);
    let ranks = a.as_ref().map_or(0, |a| a.dims()[0]);
    let mut blocks = Blocks { down: 1, rows: SIDE, ranks, gate, is_half };
    let outputs = weight.dims()[0] / blocks.of_weights();
    if !is_half && rows == 1 {
        blocks.rows = 1;
    } else if is_half && outputs > MAX_RANKS {
        let wanted = rows.div_ceil(SIDE).next_power_of_two().min(4);
        blocks.down = 1 << wanted.min(MAX_BLOCKS / blocks.across()).ilog2();
    }
    let out = x.blank(result, rows, outputs);
    let given = Given([bias.is_some(), a.is_some()]);
    let optional = |buffer: Option<Buffer<R>>| buffer.map(|buffer| buffer.arg());
    linear::launch(
        x.client(),
        cubes(rows.div_ceil(blocks.down * SIDE) * outputs.div_ceil(SIDE)),
        threads(),
        x.arg(),
        weight.arg(),
        optional(bias).into(),
        optional(a).into(),
        optional(b).into(),
        out.arg(),
        rows,
        depth,
        outputs,
        blocks,
        given,
        [x.dtype().into(), result.into()],
    );
    out.into_matrix()
}

/// Where a cube's blocks lie.
#[derive(CubeType)]
struct Place {
    top: usize,
    start: usize,
    rows: usize,
    depth: usize,
    outputs: usize,
}

#[cube(launch)]
fn linear<E: Float, O: Float>(
    x: &Array<E>,
    weight: &Array<E>,
    bias: &ComptimeOption<Array<E>>,
    a: &ComptimeOption<Array<E>>,
    b: &ComptimeOption<Array<E>>,
    out: &mut Array<O>,
    rows: usize,
    depth: usize,
    outputs: usize,
    #[comptime] blocks: Blocks,
    #[comptime] _given: Given<2>,
    #[define(E, O)] _types: [StorageType; 2],
) {
    // Neighbouring cubes read the same weights, which are then fetched once.
    let cubes_down = rows.div_ceil(comptime![blocks.down * SIDE]);
    let (top, start) = (CUBE_POS % cubes_down * blocks.down * SIDE, CUBE_POS / cubes_down * SIDE);
    if start >= outputs {
        terminate!();
    }
    let mut factors = Sequence::<Slice<E>>::new();
    #[unroll]
    for part in 0..comptime![blocks.of_weights()] {
        factors.push(weight.slice((part * outputs + start) * depth, weight.len()));
    }
    #[comptime]
    if let ComptimeOption::Some(a) = a {
        #[unroll]
        for block in 0..comptime![blocks.ranks.div_ceil(SIDE)] {
            factors.push(a.slice(block * SIDE * depth, a.len()));
        }
    }
    let place = Place { top, start, rows, depth, outputs };
    let mut cells = zero_cells(comptime![blocks.down * blocks.across()]);
    if blocks.is_half {
        sum_on_tensor_cores(&mut cells, x, &factors, &place, blocks);
    } else {
        sum_in_loops(&mut cells, x, &factors, &place, blocks);
    }
    #[unroll]
    for block in 0..blocks.down {
        finish(&mut cells, block, bias, b, out, &place, blocks);
    }
}

/// Each thread ends with one cell of each block.
#[cube]
fn sum_on_tensor_cores<E: Float>(
    cells: &mut Array<f32>,
    x: &Array<E>,
    factors: &Sequence<Slice<E>>,
    place: &Place,
    #[comptime] blocks: Blocks,
) {
    let (across, count) = (comptime![blocks.across()], comptime![blocks.down * blocks.across()]);
    let mut sums = Sequence::<cmma::Matrix<f32>>::new();
    #[unroll]
    for _ in 0..count {
        sums.push(zero_block());
    }
    let (plane, round) = (thread() / PLANE, comptime![PLANES * UNROLL * SIDE]);
    let whole = place.depth / round * round;
    for from in range_stepped(plane * UNROLL * SIDE, whole, round) {
        #[unroll]
        for step in 0..UNROLL {
            add_blocks(&sums, x, factors, from + step * SIDE, place, blocks);
        }
    }
    for from in range_stepped(whole + plane * SIDE, place.depth, comptime![PLANES * SIDE]) {
        add_blocks(&sums, x, factors, from, place, blocks);
    }

    let mut parts = SharedMemory::<f32>::new_aligned(comptime![across * PLANES * THREADS], 32usize);
    #[unroll]
    for down in 0..blocks.down {
        #[unroll]
        for block in 0..across {
            let at = (block * PLANES + plane) * THREADS;
            let sum = sums.index(comptime![down * across + block]);
            cmma::store(
                &mut parts.slice_mut(at, at + THREADS),
                sum,
                comptime![SIDE as u32],
                MatrixLayout::RowMajor,
            );
        }
        sync_cube();
        #[unroll]
        for block in 0..across {
            #[unroll]
            for other in 0..PLANES {
                cells[down * across + block] +=
                    parts[(block * PLANES + other) * THREADS + thread()];
            }
        }
        sync_cube();
    }
}

#[cube]
fn add_blocks<E: Float>(
    sums: &Sequence<cmma::Matrix<f32>>,
    x: &Array<E>,
    factors: &Sequence<Slice<E>>,
    from: usize,
    place: &Place,
    #[comptime] blocks: Blocks,
) {
    let (across, stride) = (comptime![blocks.across()], place.depth as u32);
    let mut rights = Sequence::<cmma::Matrix<E>>::new();
    #[unroll]
    for block in 0..across {
        let values = factors.index(block).slice(from, place.depth);
        rights.push(cmma::Matrix::<E>::from_slice(
            MatrixIdent::B,
            SIDE,
            SIDE,
            SIDE,
            MatrixLayout::ColMajor,
            &values,
            stride,
        ));
    }
    #[unroll]
    for down in 0..blocks.down {
        let top = usize::min(place.top + down * SIDE, place.rows - 1);
        let values = x.slice(top * place.depth + from, x.len());
        let left = cmma::Matrix::<E>::from_slice(
            MatrixIdent::A,
            SIDE,
            SIDE,
            SIDE,
            MatrixLayout::RowMajor,
            &values,
            stride,
        );
        #[unroll]
        for block in 0..across {
            let sum = sums.index(comptime![down * across + block]);
            cmma::execute::<E, E, f32, f32>(&left, rights.index(block), sum, sum);
        }
    }
}

/// The same, for one row of blocks.
#[cube]
fn sum_in_loops<E: Float>(
    cells: &mut Array<f32>,
    x: &Array<E>,
    factors: &Sequence<Slice<E>>,
    place: &Place,
    #[comptime] blocks: Blocks,
) {
    let (output, lane) = (thread() / SIDE, thread() % SIDE);
    let mut parts = SharedMemory::<f32>::new(comptime![blocks.rows * THREADS]);
    #[unroll]
    for block in 0..comptime![blocks.across()] {
        let factor = factors.index(block);
        let line = usize::min(output * place.depth, factor.len() - place.depth);
        let mut sums = zero_cells(blocks.rows);
        for at in range_stepped(lane, place.depth, SIDE) {
            let weight = f32::cast_from(factor[line + at]);
            #[unroll]
            for row in 0..blocks.rows {
                let start = usize::min(place.top + row, place.rows - 1) * place.depth;
                sums[row] += weight * f32::cast_from(x[start + at]);
            }
        }
        #[unroll]
        for row in 0..blocks.rows {
            parts[row * THREADS + thread()] = sums[row];
        }
        sync_cube();
        if thread() < blocks.rows * SIDE {
            for other in 0..SIDE {
                cells[block] += parts[thread() * SIDE + other];
            }
        }
        sync_cube();
    }
}

/// Adds the bias and the adapter to one row of blocks, applies the gate, and writes the result.
#[cube]
fn finish<E: Float, O: Float>(
    cells: &mut Array<f32>,
    #[comptime] down: usize,
    bias: &ComptimeOption<Array<E>>,
    b: &ComptimeOption<Array<E>>,
    out: &mut Array<O>,
    place: &Place,
    #[comptime] blocks: Blocks,
) {
    let (first, parts) = (comptime![down * blocks.across()], comptime![blocks.of_weights()]);
    let (row, column) = (place.top + down * SIDE + thread() / SIDE, place.start + thread() % SIDE);
    let output = usize::min(column, place.outputs - 1);
    #[comptime]
    if let ComptimeOption::Some(b) = b {
        let mut low_rank = SharedMemory::<f32>::new(comptime![SIDE * MAX_RANKS]);
        let line = thread() / SIDE * MAX_RANKS;
        #[unroll]
        for block in 0..comptime![blocks.ranks.div_ceil(SIDE)] {
            low_rank[line + block * SIDE + thread() % SIDE] = cells[first + parts + block];
        }
        sync_cube();
        #[unroll]
        for part in 0..parts {
            for rank in 0..blocks.ranks {
                let factor = b[(rank * parts + part) * place.outputs + output];
                cells[first + part] += low_rank[line + rank] * f32::cast_from(factor);
            }
        }
        sync_cube();
    }
    #[comptime]
    if let ComptimeOption::Some(bias) = bias {
        #[unroll]
        for part in 0..parts {
            cells[first + part] += f32::cast_from(bias[part * place.outputs + output]);
        }
    }
    if comptime![blocks.gate.is_some()] {
        cells[first] = activated(cells[first], comptime![blocks.gate.unwrap_or(Activation::Silu)])
            * cells[first + 1];
    }
    if row < place.rows && column < place.outputs {
        out[row * place.outputs + column] = O::cast_from(cells[first]);
    }
}
