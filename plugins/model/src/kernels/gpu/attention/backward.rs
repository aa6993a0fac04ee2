//! The backward pass, which computes the scores again. One kernel sums over keys for each query, and
//! the other over queries for each key, so that no two cubes add to the same value.

use cubecl::prelude::*;

use super::paths::Queries;
use super::tiles::{Layout, Tiles, Tiling, write_head};
use crate::kernels::gpu::launch::{combine_lanes, thread};
use crate::kernels::gpu::tile::{NONE, cell_column, cell_row, zero_cells};

/// `means` gets each line's mean gradient of its weights, which is its output times its gradient.
#[cube(launch)]
pub fn of_queries<E: Float, N: Size>(
    qkv: &Array<Vector<E, N>>,
    attended: &Array<Vector<E, N>>,
    gradient: &Array<Vector<E, N>>,
    log_totals: &Array<f32>,
    plan: &Array<u32>,
    tile_count: usize,
    window: usize,
    out: &mut Array<E>,
    means: &mut Array<f32>,
    #[comptime] tiling: Tiling,
    #[define(E)] _type: StorageType,
) {
    let (heads, lanes, step) = (comptime![tiling.heads], comptime![tiling.lanes()], N::value());
    let (stride, scale) = (comptime![heads.row_width()], comptime![heads.score_scale()]);
    if CUBE_POS >= tile_count * heads.keys {
        terminate!();
    }
    let own = Queries::new(CUBE_POS, plan, tile_count, window, tiling);
    let query_layout = Layout::of_queries(stride, own.key_head, heads);
    let output_layout = Layout::of_queries(comptime![heads.query_width()], own.key_head, heads);
    let key_layout = Layout::of_keys(stride, own.key_head, 0usize, heads);
    let value_layout = Layout::of_keys(stride, own.key_head, 1usize, heads);

    let mut own_mean = 0.0f32;
    let start = output_layout.start(own.line) / step;
    for at in range_stepped(start + thread() % lanes, start + comptime![heads.size / step], lanes) {
        let products =
            Vector::<f32, N>::cast_from(attended[at]) * Vector::<f32, N>::cast_from(gradient[at]);
        #[unroll]
        for lane in 0..step {
            own_mean += products[lane];
        }
    }
    let (mean, index) =
        (combine_lanes(own_mean, lanes, false), own.line * heads.keys + own.key_head);
    let log_total = log_totals[index];

    let mut tiles = Tiles::<E>::new(own.first, own.end, tiling);
    let mut sums = zero_cells(comptime![tiling.head_cells()]);
    for from in range_stepped(own.keys_from, own.keys_to, tiling.others) {
        tiles.advance(own.key_slot(plan, from));
        let mut scores = tiles.scores(qkv, query_layout, qkv, key_layout);
        let grad_weights = tiles.scores(gradient, output_layout, qkv, value_layout);
        #[unroll]
        for cell in 0..comptime![tiling.score_cells()] {
            let grad_score =
                f32::exp(scores[cell] * scale - log_total) * (grad_weights[cell] - mean);
            scores[cell] = select(own.is_real && own.sees(from, cell), grad_score, 0.0);
        }
        tiles.add_weighted(&mut sums, &scores, qkv, key_layout);
    }
    if own.is_real {
        write_head(out, query_layout.start(own.line), &sums, scale, tiling);
        if thread() == thread() / lanes * lanes {
            means[index] = mean;
        }
    }
}

/// The rows are in depth-first order, so those that see a key follow it without a gap. `nodes` holds
/// each row's position, and the end of the rows that see it.
#[cube(launch)]
pub fn of_keys<E: Float, N: Size>(
    qkv: &Array<Vector<E, N>>,
    gradient: &Array<Vector<E, N>>,
    log_totals: &Array<f32>,
    means: &Array<f32>,
    nodes: &Array<u32>,
    window: usize,
    out: &mut Array<E>,
    #[comptime] tiling: Tiling,
    #[define(E)] _type: StorageType,
) {
    let (heads, group) = (comptime![tiling.heads], comptime![tiling.heads.group()]);
    let (stride, scale) = (comptime![heads.row_width()], comptime![heads.score_scale()]);
    let (first, key_head) = (CUBE_POS / heads.keys * tiling.own, CUBE_POS % heads.keys);
    let end = usize::min(first + tiling.own, nodes.len() / 2);
    if first >= end {
        terminate!();
    }
    let query_layout = Layout::of_queries(stride, key_head, heads);
    let output_layout = Layout::of_queries(comptime![heads.query_width()], key_head, heads);
    let key_layout = Layout::of_keys(stride, key_head, 0usize, heads);
    let value_layout = Layout::of_keys(stride, key_head, 1usize, heads);

    let mut lines_to = 0usize;
    for row in first..end {
        lines_to = usize::max(lines_to, nodes[2 * row + 1] as usize * group);
    }
    let key = usize::min(first + cell_row(tiling.own), end - 1);
    let (position, seen_to) = (nodes[2 * key] as usize, nodes[2 * key + 1] as usize * group);
    let is_real = first + cell_row(tiling.own) < end;

    let mut tiles = Tiles::<E>::new(first, end, tiling);
    let mut grad_keys = zero_cells(comptime![tiling.head_cells()]);
    let mut grad_values = zero_cells(comptime![tiling.head_cells()]);
    for from in range_stepped(first * group, lines_to, tiling.others) {
        tiles.advance(select(from + thread() < lines_to, (from + thread()) as u32, NONE));
        let mut weights = tiles.scores(qkv, key_layout, qkv, query_layout);
        let mut grad_scores = tiles.scores(qkv, value_layout, gradient, output_layout);
        #[unroll]
        for cell in 0..comptime![tiling.score_cells()] {
            let line = from + cell_column(cell, tiling.own);
            let mut weight = 0.0f32;
            let mut mean = 0.0f32;
            if is_real && line >= key * group && line < seen_to {
                let distance = nodes[2 * (line / group)] as usize - position;
                let index = line * heads.keys + key_head;
                weight = select(
                    distance < window,
                    f32::exp(weights[cell] * scale - log_totals[index]),
                    0.0,
                );
                mean = means[index];
            }
            weights[cell] = weight;
            grad_scores[cell] = weight * (grad_scores[cell] - mean);
        }
        tiles.add_weighted(&mut grad_values, &weights, gradient, output_layout);
        tiles.add_weighted(&mut grad_keys, &grad_scores, qkv, query_layout);
    }
    if is_real {
        write_head(out, key_layout.start(key), &grad_keys, scale, tiling);
        write_head(out, value_layout.start(key), &grad_values, 1.0f32, tiling);
    }
}
