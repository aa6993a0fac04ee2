//! Tiles of matrices in a cube's shared memory, and their products.
//!
//! A product is added to *cells*, which the threads hold. Of a result with `rows` rows, each row
//! belongs to `THREADS / rows` threads, its *lanes*, which take its columns in turn. In bf16 the
//! work is done by tensor cores, and in f32 by plain loops.

use cubecl::cmma::{self, MatrixIdent, MatrixLayout};
use cubecl::prelude::*;

use super::launch::{PLANE, PLANES, SIDE, THREADS, thread};

const RESULT_GAP: usize = 4;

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

    pub fn set_vector<N: Size>(&mut self, row: usize, column: usize, vector: Vector<E, N>) {
        #[unroll]
        for lane in 0..N::value() {
            self.set(row, column + lane, vector[lane]);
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
        for index in range_stepped(
            thread() * step,
            comptime![shape.rows * shape.width],
            comptime![THREADS * step],
        ) {
            let (row, column) = (index / shape.width, index % shape.width);
            let at = ((top + row) * width + left + column) / step;
            let mut vector = Vector::<E, N>::new(E::new(0.0));
            if left + column < width && at < matrix.len() {
                vector = matrix[at];
            }
            self.set_vector(row, column, vector);
        }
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
