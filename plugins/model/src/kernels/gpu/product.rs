//! Matrix products of any shape, summed in f32.
//!
//! Large ones in bf16 go to a library's kernel. That has large tiles, cannot add to a matrix, and would
//! round f32 to TF32, so all others are done here.

use burn::tensor::DType;
use burn_cubecl::CubeRuntime;
use cubecl::prelude::*;

use super::buffer::{Buffer, Operand};
use super::launch::{THREADS, cubes, threads};
use super::matrix::Matrix;
use super::tile::{Tile, TileShape, add_product, cell_column, cell_row, result_space, zero_cells};
use super::{large_product, projection};

/// A library's kernel is the faster one if no side is shorter than this.
const LARGE: usize = 128;

/// `left · right` as `result`, from values that are rounded to `factors`.
pub fn product<R: CubeRuntime>(
    left: Matrix<R>,
    right: Matrix<R>,
    factors: DType,
    result: DType,
) -> Matrix<R> {
    let [[rows, depth], [_, width]] = [left.dims(), right.dims()];
    let [left, right] = [left, right].map(|factor| Operand::new(factor, factors));
    if !left.is_transposed && right.is_transposed && projection::suits(factors, rows, depth, width)
    {
        return projection::plain(left.stored, right.stored, result);
    }
    let out = left.stored.blank(result, rows, width);
    if !is_large(factors, [rows, depth, width]) {
        return by_tiles(left, right, out, false);
    }
    large_product::multiply(left, right, &out);
    out.into_matrix()
}

/// `sum + left · right`, in the type of `sum`.
pub fn add_to<R: CubeRuntime>(
    sum: Matrix<R>,
    left: Matrix<R>,
    right: Matrix<R>,
    factors: DType,
) -> Matrix<R> {
    if is_large(factors, [left.dims()[0], left.dims()[1], right.dims()[1]]) {
        let more = product(left, right, factors, sum.dtype());
        return sum + more;
    }
    by_tiles(Operand::new(left, factors), Operand::new(right, factors), Buffer::writable(sum), true)
}

fn is_large(factors: DType, sides: [usize; 3]) -> bool {
    factors == DType::BF16 && sides.iter().all(|&side| side >= LARGE)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Tiling {
    rows: usize,
    depth: usize,
    width: usize,
    transposed: [bool; 2],
    is_half: bool,
    adds: bool,
}

impl Tiling {
    /// Of the left factor, or the right.
    fn shape(self, factor: usize) -> TileShape {
        let mut sides = [[self.rows, self.depth], [self.depth, self.width]][factor];
        sides.rotate_left(self.transposed[factor].into());
        TileShape { rows: sides[0], width: sides[1], is_half: self.is_half }
    }
}

fn by_tiles<R: CubeRuntime>(
    left: Operand<R>,
    right: Operand<R>,
    out: Buffer<R>,
    adds: bool,
) -> Matrix<R> {
    let (transposed, depth) = ([left.is_transposed, right.is_transposed], left.dims()[1]);
    let (left, right, [rows, width]) = (left.stored, right.stored, out.dims());
    let is_half = left.dtype() == DType::BF16;
    let tiling = if is_half {
        // One side is short, and so time goes to memory: many cubes, each writing long runs.
        Tiling {
            rows: 16,
            depth: if depth > 32 { 128 } else { 32 },
            width: 128,
            transposed,
            is_half,
            adds,
        }
    } else {
        Tiling { rows: 64, depth: 16, width: 64, transposed, is_half, adds }
    };
    let [left_width, right_width] = [left.dims()[1], right.dims()[1]];
    multiply::launch(
        out.client(),
        cubes(rows.div_ceil(tiling.rows) * width.div_ceil(tiling.width)),
        threads(),
        left.vector_size(left_width),
        right.vector_size(right_width),
        left.arg(),
        right.arg(),
        out.arg(),
        rows,
        depth,
        width,
        tiling,
        [left.dtype().into(), out.dtype().into()],
    );
    out.into_matrix()
}

#[cube(launch)]
fn multiply<E: Float, O: Float, L: Size, N: Size>(
    left: &Array<Vector<E, L>>,
    right: &Array<Vector<E, N>>,
    out: &mut Array<O>,
    rows: usize,
    depth: usize,
    width: usize,
    #[comptime] tiling: Tiling,
    #[define(E, O)] _types: [StorageType; 2],
) {
    let across = width.div_ceil(tiling.width);
    let (top, start) = (CUBE_POS / across * tiling.rows, CUBE_POS % across * tiling.width);
    let mut left_tile = Tile::<E>::new(comptime![tiling.shape(0)]);
    let mut right_tile = Tile::<E>::new(comptime![tiling.shape(1)]);
    let count = comptime![tiling.rows * tiling.width / THREADS];
    let mut cells = zero_cells(count);
    let mut result = result_space(comptime![TileShape {
        rows: tiling.rows,
        width: tiling.width,
        is_half: tiling.is_half
    }]);
    for step in range_stepped(0, depth, tiling.depth) {
        if comptime![tiling.transposed[0]] {
            left_tile.load(left, rows, step, top);
        } else {
            left_tile.load(left, depth, top, step);
        }
        if comptime![tiling.transposed[1]] {
            right_tile.load(right, depth, start, step);
        } else {
            right_tile.load(right, width, step, start);
        }
        add_product(&mut cells, 0usize, &left_tile, &right_tile, tiling.transposed, &mut result);
    }
    let row = top + cell_row(tiling.rows);
    #[unroll]
    for cell in 0..count {
        let column = start + cell_column(cell, tiling.rows);
        if row < rows && column < width {
            if tiling.adds {
                cells[cell] += f32::cast_from(out[row * width + column]);
            }
            out[row * width + column] = O::cast_from(cells[cell]);
        }
    }
}
