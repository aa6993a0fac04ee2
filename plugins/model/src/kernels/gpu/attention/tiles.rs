//! The tiles of one cube of attention, and the two kinds of product that it takes of them.
//!
//! A cube has some heads of its *own*, and steps through *others*: queries and keys, or keys and
//! queries. Heads are gathered by id, a chunk of their values at a time.

use cubecl::prelude::*;

use crate::config::Heads;
use crate::kernels::gpu::launch::{SIDE, THREADS, thread};
use crate::kernels::gpu::tile::{
    NONE, Tile, TileShape, add_product, cell_column, cell_row, part_of, result_space, zero_cells,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tiling {
    pub heads: Heads,
    pub own: usize,
    pub others: usize,
    chunk: usize,
    is_half: bool,
}

impl Tiling {
    /// In f32 the tiles fit the 16 kB of shared memory that every GPU has, and in bf16 80 kB.
    pub fn new(heads: Heads, is_half: bool, is_narrow: bool) -> Self {
        let (own, others, chunk) = match (is_half, is_narrow) {
            (true, true) => (16, 128, 128),
            (true, false) => (64, 64, 128),
            (false, true) => (16, 32, 32),
            (false, false) => (32, 32, 32),
        };
        Self { heads, own, others, chunk: chunk.min(heads.size.next_multiple_of(SIDE)), is_half }
    }

    /// The threads that share each of the cube's own heads.
    pub fn lanes(self) -> usize {
        THREADS / self.own
    }

    /// A thread's share of the scores of one step.
    pub fn score_cells(self) -> usize {
        self.others / self.lanes()
    }

    /// And of the values of its head.
    pub fn head_cells(self) -> usize {
        self.chunks() * self.chunk / self.lanes()
    }

    fn chunks(self) -> usize {
        self.heads.size.div_ceil(self.chunk)
    }

    fn shape(self, rows: usize, width: usize) -> TileShape {
        TileShape { rows, width, is_half: self.is_half }
    }
}

/// Where heads lie in a matrix: `group` of them side by side in each row, from `column` on.
#[derive(CubeType, Clone, Copy)]
pub struct Layout {
    pub stride: usize,
    pub column: usize,
    #[cube(comptime)]
    pub group: usize,
    #[cube(comptime)]
    pub size: usize,
}

#[cube]
impl Layout {
    /// Of the query heads of `key_head`, which are the first in their rows.
    pub fn of_queries(stride: usize, key_head: usize, #[comptime] heads: Heads) -> Self {
        let group = comptime![heads.group()];
        Layout { stride, column: key_head * group * heads.size, group, size: heads.size }
    }

    /// Of `key_head`'s keys, or with `part` 1 its values. The two are the last in their rows.
    pub fn of_keys(
        stride: usize,
        key_head: usize,
        #[comptime] part: usize,
        #[comptime] heads: Heads,
    ) -> Self {
        let column = stride - comptime![(2 - part) * heads.key_width()] + key_head * heads.size;
        Layout { stride, column, group: comptime![1usize], size: heads.size }
    }

    pub fn start(&self, id: usize) -> usize {
        id / self.group * self.stride + self.column + id % self.group * self.size
    }
}

#[derive(CubeType)]
pub struct Tiles<E: Float> {
    own_ids: SharedMemory<u32>,
    other_ids: SharedMemory<u32>,
    own: Tile<E>,
    others: Tile<E>,
    /// `[own, others]`
    weights: Tile<E>,
    result: SharedMemory<f32>,
    #[cube(comptime)]
    tiling: Tiling,
}

#[cube]
impl<E: Float> Tiles<E> {
    /// The cube's own heads have the ids from `first`, up to `end`.
    pub fn new(first: usize, end: usize, #[comptime] tiling: Tiling) -> Self {
        let mut own_ids = SharedMemory::<u32>::new(tiling.own);
        if thread() < tiling.own {
            own_ids[thread()] = select(first + thread() < end, (first + thread()) as u32, NONE);
        }
        Tiles::<E> {
            own_ids,
            other_ids: SharedMemory::<u32>::new(tiling.others),
            own: Tile::<E>::new(comptime![tiling.shape(tiling.own, tiling.chunk)]),
            others: Tile::<E>::new(comptime![tiling.shape(tiling.others, tiling.chunk)]),
            weights: Tile::<E>::new(comptime![tiling.shape(tiling.own, tiling.others)]),
            result: result_space(comptime![
                tiling.shape(tiling.own, tiling.others.max(tiling.chunk))
            ]),
            tiling,
        }
    }

    /// Takes the next others. Each thread gives the id of the one with its number.
    pub fn advance(&mut self, id: u32) {
        if thread() < comptime![self.tiling.others] {
            self.other_ids[thread()] = id;
        }
        sync_cube();
    }

    /// The cells of the products of each own head in `left` with each other one in `right`.
    pub fn scores<N: Size>(
        &mut self,
        left: &Array<Vector<E, N>>,
        left_layout: Layout,
        right: &Array<Vector<E, N>>,
        right_layout: Layout,
    ) -> Array<f32> {
        let tiling = comptime![self.tiling];
        let mut cells = zero_cells(comptime![tiling.score_cells()]);
        for chunk in 0..comptime![tiling.chunks()] {
            gather(
                &mut self.own,
                &self.own_ids,
                left,
                left_layout,
                chunk,
                comptime![tiling.shape(tiling.own, tiling.chunk)],
            );
            gather(
                &mut self.others,
                &self.other_ids,
                right,
                right_layout,
                chunk,
                comptime![tiling.shape(tiling.others, tiling.chunk)],
            );
            add_product(
                &mut cells,
                0usize,
                &self.own,
                &self.others,
                comptime![[false, true]],
                &mut self.result,
            );
        }
        cells
    }

    /// Adds to each own head's `sums` the other heads in `source`, times its cells of `weights`.
    pub fn add_weighted<N: Size>(
        &mut self,
        sums: &mut Array<f32>,
        weights: &Array<f32>,
        source: &Array<Vector<E, N>>,
        layout: Layout,
    ) {
        let tiling = comptime![self.tiling];
        #[unroll]
        for cell in 0..comptime![tiling.score_cells()] {
            self.weights.set(
                cell_row(tiling.own),
                cell_column(cell, tiling.own),
                E::cast_from(weights[cell]),
            );
        }
        #[unroll]
        for chunk in 0..comptime![tiling.chunks()] {
            gather(
                &mut self.others,
                &self.other_ids,
                source,
                layout,
                chunk,
                comptime![tiling.shape(tiling.others, tiling.chunk)],
            );
            let first = comptime![chunk * tiling.chunk / tiling.lanes()];
            add_product(
                sums,
                first,
                &self.weights,
                &self.others,
                comptime![[false, false]],
                &mut self.result,
            );
        }
    }
}

#[cube]
fn gather<E: Float, N: Size>(
    tile: &mut Tile<E>,
    ids: &SharedMemory<u32>,
    source: &Array<Vector<E, N>>,
    layout: Layout,
    chunk: usize,
    #[comptime] shape: TileShape,
) {
    let step = N::value();
    let mut places = Array::<u32>::new(comptime![shape.rounds(step)]);
    #[unroll]
    for round in 0..comptime![shape.rounds(step)] {
        let (row, column) = part_of(round, step, shape);
        let (id, value) = (ids[usize::min(row, shape.rows - 1)], chunk * shape.width + column);
        let at = (layout.start(id as usize) + value) / step;
        places[round] = select(id != NONE && value < layout.size, at as u32, NONE);
    }
    tile.fill(source, &places);
}

/// Writes this thread's cells of the head that lies at `start`, times `factor`.
#[cube]
pub fn write_head<E: Float>(
    out: &mut Array<E>,
    start: usize,
    cells: &Array<f32>,
    factor: f32,
    #[comptime] tiling: Tiling,
) {
    #[unroll]
    for cell in 0..comptime![tiling.head_cells()] {
        let column = cell_column(cell, tiling.own);
        if column < tiling.heads.size {
            out[start + column] = E::cast_from(cells[cell] * factor);
        }
    }
}
