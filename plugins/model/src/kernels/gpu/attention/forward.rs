//! The forward pass, with a running softmax, so that no row of scores is ever held whole.

use cubecl::prelude::*;

use super::paths::Queries;
use super::tiles::{Layout, Tiles, Tiling, write_head};
use crate::config::Heads;
use crate::kernels::gpu::launch::{combine_lanes, element, thread};
use crate::kernels::gpu::tile::zero_cells;

/// `keys` is a cache, or `qkv` again. `log_totals` gets each line's log of its softmax's divisor.
///
/// The keys are split into `parts`, each with a cube and with rows of `out` and `log_totals` of its own.
#[cube(launch)]
pub fn attend<E: Float, O: Float, N: Size>(
    qkv: &Array<Vector<E, N>>,
    keys: &Array<Vector<E, N>>,
    key_stride: usize,
    plan: &Array<u32>,
    tile_count: usize,
    window: usize,
    parts: usize,
    out: &mut Array<O>,
    log_totals: &mut Array<f32>,
    #[comptime] tiling: Tiling,
    #[define(E, O)] _types: [StorageType; 2],
) {
    let (heads, lanes) = (comptime![tiling.heads], comptime![tiling.lanes()]);
    if CUBE_POS >= tile_count * heads.keys * parts {
        terminate!();
    }
    let mut own = Queries::new(CUBE_POS / parts, plan, tile_count, window, tiling);
    own.keep_part(CUBE_POS % parts, parts);
    let query_layout = Layout::of_queries(comptime![heads.row_width()], own.key_head, heads);
    let key_layout = Layout::of_keys(key_stride, own.key_head, 0usize, heads);
    let value_layout = Layout::of_keys(key_stride, own.key_head, 1usize, heads);

    let mut tiles = Tiles::<E>::new(own.first, own.end, tiling);
    let mut sums = zero_cells(comptime![tiling.head_cells()]);
    let mut peak = f32::new(-1e30);
    let mut own_total = 0.0f32;
    for from in range_stepped(own.keys_from, own.keys_to, tiling.others) {
        tiles.advance(own.key_slot(plan, from));
        let mut scores = tiles.scores(qkv, query_layout, keys, key_layout);
        let mut own_peak = peak;
        #[unroll]
        for cell in 0..comptime![tiling.score_cells()] {
            scores[cell] = select(
                own.sees(from, cell),
                scores[cell] * comptime![heads.score_scale()],
                -1e35f32,
            );
            own_peak = f32::max(own_peak, scores[cell]);
        }
        let new_peak = combine_lanes(own_peak, lanes, true);
        let fade = f32::exp(peak - new_peak);
        peak = new_peak;
        own_total *= fade;
        #[unroll]
        for cell in 0..comptime![tiling.score_cells()] {
            scores[cell] = f32::exp(scores[cell] - peak);
            own_total += scores[cell];
        }
        #[unroll]
        for cell in 0..comptime![tiling.head_cells()] {
            sums[cell] *= fade;
        }
        tiles.add_weighted(&mut sums, &scores, keys, value_layout);
    }

    // The total is at least 1, unless the line sees no key of this part.
    let total = f32::max(combine_lanes(own_total, lanes, false), 1e-30);
    let line = CUBE_POS % parts * (log_totals.len() / heads.keys / parts) + own.line;
    if own.is_real {
        let layout = Layout::of_queries(comptime![heads.query_width()], own.key_head, heads);
        write_head(out, layout.start(line), &sums, 1.0 / total, tiling);
        if thread() == thread() / lanes * lanes {
            log_totals[line * heads.keys + own.key_head] = peak + f32::ln(total);
        }
    }
}

/// Joins what [`attend`] gave for each part of the keys, weighted by the parts' totals.
#[cube(launch)]
pub fn merge<E: Float>(
    parts: &Array<f32>,
    part_log_totals: &Array<f32>,
    out: &mut Array<E>,
    log_totals: &mut Array<f32>,
    #[comptime] heads: Heads,
    #[define(E)] _type: StorageType,
) {
    let (index, group) = (element(), comptime![heads.group()]);
    if index >= out.len() {
        terminate!();
    }
    let (row, head) = (index / heads.size / heads.queries, index / heads.size % heads.queries);
    let at = (row * group + head % group) * heads.keys + head / group;
    let count = parts.len() / out.len();
    let mut peak = part_log_totals[at];
    for part in 1..count {
        peak = f32::max(peak, part_log_totals[part * log_totals.len() + at]);
    }
    let mut total = 0.0f32;
    let mut sum = 0.0f32;
    for part in 0..count {
        let weight = f32::exp(part_log_totals[part * log_totals.len() + at] - peak);
        total += weight;
        sum += weight * parts[part * out.len() + index];
    }
    out[index] = E::cast_from(sum / total);
    if index == index / heads.size * heads.size {
        log_totals[at] = peak + f32::ln(total);
    }
}
