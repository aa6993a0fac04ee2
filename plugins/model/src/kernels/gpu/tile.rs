//! Tiles of matrices in a cube's shared memory, and their products.
//!
//! A product is added to *cells*, which the threads hold. Of a result with `rows` rows, each row
//! belongs to `THREADS / rows` threads, its *lanes*, which take its columns in turn. In bf16 the
//! work is done by tensor cores, and in f32 by plain loops.

use cubecl::cmma::{self, MatrixIdent, MatrixLayout};
use cubecl::prelude::*;

use super::launch::{PLANE, PLANES, SIDE, THREADS, thread};

const RESULT_GAP: usize = 4;
/// In place of an index: something that is not there, and reads as zeros.
pub const NONE: u32 = u32::MAX;

/// How a tile is stored. Its sides are multiples of [`SIDE`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TileShape {
    pub rows: usize,
    pub width: usize,
    pub is_half: bool,
}

impl TileShape {
    /// A gap after each row spreads a column over the memory's banks.
    pub fn stride(self) -> usize {
        self.width + if self.is_half { 8 } else { 1 }
    }

    /// How many vectors of `step` values each thread loads.
    pub fn rounds(self, step: usize) -> usize {
        (self.rows * self.width).div_ceil(THREADS * step)
    }

    /// The rows and columns, as a product sees them.
    fn seen(self, is_transposed: bool) -> (usize, usize) {
        if is_transposed { (self.width, self.rows) } else { (self.rows, self.width) }
    }
}

#[derive(CubeType)]
pub struct Tile<E: Float> {
    values: SharedMemory<E>,
    #[cube(comptime)]
    shape: TileShape,
}

#[cube]
impl<E: Float> Tile<E> {
    pub fn new(#[comptime] shape: TileShape) -> Self {
        let values =
            SharedMemory::<E>::new_aligned(comptime![shape.rows * shape.stride()], 32usize);
        Tile::<E> { values, shape }
    }

    pub fn set(&mut self, row: usize, column: usize, value: E) {
        self.values[row * comptime![self.shape.stride()] + column] = value;
    }

    /// Fills the tile from `source`. `places` has an entry for each of this thread's vectors, in the
    /// order of [`part_of`]: where it lies in `source`, or [`NONE`] for zeros.
    pub fn fill<N: Size>(&mut self, source: &Array<Vector<E, N>>, places: &Array<u32>) {
        let (step, shape) = (N::value(), comptime![self.shape]);
        // All loads come before the first store, and none is in a branch, so they are in flight at once.
        let mut vectors = Array::<Vector<E, N>>::new(comptime![shape.rounds(step)]);
        #[unroll]
        for round in 0..comptime![shape.rounds(step)] {
            vectors[round] = source[select(places[round] == NONE, 0, places[round]) as usize];
        }
        #[unroll]
        for round in 0..comptime![shape.rounds(step)] {
            let (row, column) = part_of(round, step, shape);
            let mut vector = vectors[round];
            if places[round] == NONE {
                vector = Vector::<E, N>::new(E::new(0.0));
            }
            if row < shape.rows {
                #[unroll]
                for lane in 0..step {
                    self.set(row, column + lane, vector[lane]);
                }
            }
        }
    }

    /// Takes the part of `matrix` that starts at `top` and `left`, and zeros where that ends.
    pub fn load<N: Size>(
        &mut self,
        matrix: &Array<Vector<E, N>>,
        width: usize,
        top: usize,
        left: usize,
    ) {
        let (step, shape) = (N::value(), comptime![self.shape]);
        let mut places = Array::<u32>::new(comptime![shape.rounds(step)]);
        #[unroll]
        for round in 0..comptime![shape.rounds(step)] {
            let (row, column) = part_of(round, step, shape);
            let at = ((top + row) * width + left + column) / step;
            places[round] = select(left + column < width && at < matrix.len(), at as u32, NONE);
        }
        self.fill(matrix, &places);
    }

    fn position(&self, row: usize, column: usize, #[comptime] is_transposed: bool) -> usize {
        let stride = comptime![self.shape.stride()];
        if is_transposed { column * stride + row } else { row * stride + column }
    }

    fn block(
        &self,
        row: usize,
        column: usize,
        #[comptime] is_transposed: bool,
        #[comptime] role: MatrixIdent,
    ) -> cmma::Matrix<E> {
        let layout =
            comptime![if is_transposed { MatrixLayout::ColMajor } else { MatrixLayout::RowMajor }];
        let values =
            self.values.slice(self.position(row, column, is_transposed), self.values.len());
        cmma::Matrix::<E>::from_slice(
            role,
            SIDE,
            SIDE,
            SIDE,
            layout,
            &values,
            comptime![self.shape.stride() as u32],
        )
    }
}

/// The row and column of the vector that this thread loads in a `round`. The row may be past the end.
#[cube]
pub fn part_of(
    round: usize,
    #[comptime] step: usize,
    #[comptime] shape: TileShape,
) -> (usize, usize) {
    let index = (round * THREADS + thread()) * step;
    (index / shape.width, index % shape.width)
}

/// The row of this thread's cells, in a result of so many `rows`.
#[cube]
pub fn cell_row(#[comptime] rows: usize) -> usize {
    thread() / comptime![THREADS / rows]
}

#[cube]
pub fn cell_column(cell: usize, #[comptime] rows: usize) -> usize {
    let lanes = comptime![THREADS / rows];
    cell * lanes + thread() % lanes
}

#[cube]
pub fn zero_cells(#[comptime] count: usize) -> Array<f32> {
    let mut cells = Array::<f32>::new(count);
    #[unroll]
    for cell in 0..count {
        cells[cell] = 0.0;
    }
    cells
}

/// Where tensor cores leave a result of up to this `shape`, for the threads to take their cells.
#[cube]
pub fn result_space(#[comptime] shape: TileShape) -> SharedMemory<f32> {
    let size = comptime![if shape.is_half { shape.rows * (shape.width + RESULT_GAP) } else { 1 }];
    SharedMemory::<f32>::new_aligned(size, 32usize)
}

/// Adds `left · right` to the cells from `first` on. It waits for all threads before and after, so
/// the tiles may be written at any other time.
#[cube]
pub fn add_product<E: Float>(
    cells: &mut Array<f32>,
    #[comptime] first: usize,
    left: &Tile<E>,
    right: &Tile<E>,
    #[comptime] transposed: [bool; 2],
    result: &mut SharedMemory<f32>,
) {
    let (flip_left, flip_right) = (comptime![transposed[0]], comptime![transposed[1]]);
    let (rows, depth) =
        (comptime![left.shape.seen(flip_left).0], comptime![left.shape.seen(flip_left).1]);
    let width = comptime![right.shape.seen(flip_right).1];
    let (row, count) = (cell_row(rows), comptime![rows * width / THREADS]);
    sync_cube();
    if comptime![left.shape.is_half] {
        let (across, stride) = (comptime![width / SIDE], comptime![width + RESULT_GAP]);
        for block in range_stepped(thread() / PLANE, comptime![rows / SIDE * across], PLANES) {
            let (top, start) = (block / across * SIDE, block % across * SIDE);
            let sum = zero_block();
            #[unroll]
            for step in 0..comptime![depth / SIDE] {
                let a = left.block(top, step * SIDE, flip_left, MatrixIdent::A);
                let b = right.block(step * SIDE, start, flip_right, MatrixIdent::B);
                cmma::execute::<E, E, f32, f32>(&a, &b, &sum, &sum);
            }
            let mut place = result.slice_mut(top * stride + start, comptime![rows * stride]);
            cmma::store(&mut place, &sum, comptime![stride as u32], MatrixLayout::RowMajor);
        }
        sync_cube();
        #[unroll]
        for cell in 0..count {
            cells[first + cell] += result[row * stride + cell_column(cell, rows)];
        }
    } else {
        for step in 0..depth {
            let factor = f32::cast_from(left.values[left.position(row, step, flip_left)]);
            #[unroll]
            for cell in 0..count {
                let at = right.position(step, cell_column(cell, rows), flip_right);
                cells[first + cell] += factor * f32::cast_from(right.values[at]);
            }
        }
    }
    sync_cube();
}

/// A block of sums on the tensor cores.
#[cube]
pub fn zero_block() -> cmma::Matrix<f32> {
    cmma::Matrix::<f32>::from_value(
        MatrixIdent::Accumulator,
        SIDE,
        SIDE,
        SIDE,
        MatrixLayout::Undefined,
        0.0,
    )
}
