//! Tells each cube of queries which keys it sees.
//!
//! A *line* is one query head of one row, numbered among those that share a key head. The rows are
//! cut into chains, and each chain's lines into tiles. All of a tile's keys lie on one path.

use cubecl::prelude::*;

use super::tiles::Tiling;
use crate::kernels::gpu::launch::thread;
use crate::kernels::gpu::tile::{NONE, cell_column, cell_row};
use crate::tree::{PrefixTree, Slot};

/// The numbers that describe a tile.
const FIELDS: usize = 6;

/// The number of tiles, and a list of each one's fields, followed by the runs of all paths.
pub fn describe(tree: &PrefixTree, rows: &[Slot], tiling: Tiling) -> (usize, Vec<usize>) {
    let (group, mut tiles, mut runs, mut row) = (tiling.heads.group(), Vec::new(), Vec::new(), 0);
    for chain in tree.chains(rows) {
        let (path, first_run) = (tree.path(chain[chain.len() - 1]), runs.len() / 2);
        runs.extend(path.iter().flat_map(|run| [run.positions.start, run.slot]));
        let (lines, position) =
            (row * group..(row + chain.len()) * group, tree.node(chain[0]).position);
        for first in lines.clone().step_by(tiling.own) {
            tiles.push([
                first,
                lines.end.min(first + tiling.own),
                row,
                position,
                first_run,
                path.len(),
            ]);
        }
        row += chain.len();
    }
    // The longest paths go first, so that the last cubes to start are short.
    tiles.sort_by_key(|&[first, _, row, position, ..]| {
        usize::MAX - (position + first / group - row)
    });
    (tiles.len(), tiles.into_iter().flatten().chain(runs).collect())
}

/// This cube's tile of queries, and this thread's line in it.
#[derive(CubeType)]
pub struct Queries {
    pub key_head: usize,
    pub first: usize,
    pub end: usize,
    /// A thread past the end repeats the last line, and writes nothing.
    pub line: usize,
    pub is_real: bool,
    /// The positions of the keys that any line sees.
    pub keys_from: usize,
    pub keys_to: usize,
    position: usize,
    window: usize,
    runs_at: usize,
    runs: usize,
    #[cube(comptime)]
    tiling: Tiling,
}

#[cube]
impl Queries {
    /// `index` counts the key heads of each tile in turn.
    pub fn new(
        index: usize,
        plan: &Array<u32>,
        tiles: usize,
        window: usize,
        #[comptime] tiling: Tiling,
    ) -> Self {
        let (at, group) = (index / tiling.heads.keys * FIELDS, comptime![tiling.heads.group()]);
        let (first, end) = (plan[at] as usize, plan[at + 1] as usize);
        let (row, position) = (plan[at + 2] as usize, plan[at + 3] as usize);
        let line = usize::min(first + cell_row(tiling.own), end - 1);
        let first_sees = position + first / group - row + 1;
        Queries {
            key_head: index % tiling.heads.keys,
            first,
            end,
            line,
            is_real: first + cell_row(tiling.own) < end,
            keys_from: first_sees - usize::min(window, first_sees),
            keys_to: position + (end - 1) / group - row + 1,
            position: position + line / group - row,
            window,
            runs_at: tiles * FIELDS + 2 * plan[at + 4] as usize,
            runs: plan[at + 5] as usize,
            tiling,
        }
    }

    /// Keeps only the `part`th of so many `parts` of the keys, in whole steps. It may be empty.
    pub fn keep_part(&mut self, part: usize, parts: usize) {
        let step = comptime![self.tiling.others];
        let length = (self.keys_to - self.keys_from).div_ceil(step).div_ceil(parts) * step;
        self.keys_from = usize::min(self.keys_from + part * length, self.keys_to);
        self.keys_to = usize::min(self.keys_from + length, self.keys_to);
    }

    /// The slot of the key that this thread looks up, in the step that starts at the position `from`.
    pub fn key_slot(&self, plan: &Array<u32>, from: usize) -> u32 {
        let wanted = from + thread();
        let mut slot = NONE.runtime();
        if thread() < comptime![self.tiling.others] && wanted < self.keys_to {
            let mut low = 0usize;
            let mut high = self.runs;
            while high - low > 1 {
                let middle = (low + high) / 2;
                if plan[self.runs_at + 2 * middle] as usize <= wanted {
                    low = middle;
                } else {
                    high = middle;
                }
            }
            slot = plan[self.runs_at + 2 * low + 1] + wanted as u32 - plan[self.runs_at + 2 * low];
        }
        slot
    }

    /// Whether this thread's line sees the key of its `cell`, in that step.
    pub fn sees(&self, from: usize, cell: usize) -> bool {
        let key = from + cell_column(cell, comptime![self.tiling.own]);
        key <= self.position && self.position - key < self.window
    }
}
