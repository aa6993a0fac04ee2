//! The kernels of attention. A cube takes one head of one row or node. Columns and strides count
//! values, while the matrices of queries, keys and values are indexed in vectors of `N`.

use cubecl::prelude::*;

use crate::config::Heads;
use crate::kernels::gpu::launch::{combine, element};

/// The threads that share out a row's links.
pub const LINK_THREADS: usize = 64;
/// About this many threads share one weighted sum.
pub const SUM_THREADS: usize = 128;

#[cube(launch)]
pub fn store(qkv: &Tensor<f32>, slots: &Tensor<u32>, cache: &mut Tensor<f32>) {
    let (index, width) = (element(), cache.shape(1));
    let (row, column) = (index / width, index % width);
    if row < qkv.shape(0) {
        let at = slots[row] as usize * cache.stride(0) + column;
        cache[at] = qkv[row * qkv.stride(0) + qkv.shape(1) - width + column];
    }
}

/// The product of a query head of `left`'s `row`, and its key head at `right`'s `node`.
#[cube]
#[allow(clippy::too_many_arguments)]
fn head_product<N: Size>(
    left: &Tensor<Vector<f32, N>>,
    row: usize,
    head: usize,
    right: &Tensor<Vector<f32, N>>,
    node: usize,
    column: usize,
    #[comptime] heads: Heads,
) -> f32 {
    let (size, group, step) = (comptime![heads.size], comptime![heads.group()], N::value());
    let from_left = (row * left.stride(0) + head * size) / step;
    let from_right = (node * right.stride(0) + column + head / group * size) / step;
    let mut sum = Vector::<f32, N>::new(0.0f32);
    #[unroll]
    for at in 0..comptime![size / step] {
        sum += left[from_left + at] * right[from_right + at];
    }
    let mut total = 0.0f32;
    #[unroll]
    for lane in 0..step {
        total += sum[lane];
    }
    total
}

/// The softmax, over a row's links, of its query times their keys.
#[cube(launch)]
pub fn weights<N: Size>(
    starts: &Tensor<u32>,
    entries: &Tensor<u32>,
    queries: &Tensor<Vector<f32, N>>,
    keys: &Tensor<Vector<f32, N>>,
    column: usize,
    out: &mut Tensor<f32>,
    #[comptime] heads: Heads,
) {
    let (row, head) = (CUBE_POS / out.shape(0), CUBE_POS % out.shape(0));
    if row < queries.shape(0) {
        let (from, to) = ((starts[row] + UNIT_POS) as usize, starts[row + 1] as usize);
        let line = head * out.shape(1);
        let mut own_peak = f32::min_value();
        for link in range_stepped(from, to, LINK_THREADS) {
            let node = entries[2 * link + 1] as usize;
            let product = head_product(queries, row, head, keys, node, column, heads);
            let score = product * comptime![heads.score_scale()];
            out[line + link] = score;
            own_peak = f32::max(own_peak, score);
        }
        let peak = combine(own_peak, LINK_THREADS, true);
        let mut own_total = 0.0f32;
        for link in range_stepped(from, to, LINK_THREADS) {
            own_total += f32::exp(out[line + link] - peak);
        }
        let total = combine(own_total, LINK_THREADS, false);
        for link in range_stepped(from, to, LINK_THREADS) {
            out[line + link] = f32::exp(out[line + link] - peak) / total;
        }
    }
}

#[cube(launch)]
#[allow(clippy::too_many_arguments)]
pub fn weights_backward<N: Size>(
    starts: &Tensor<u32>,
    entries: &Tensor<u32>,
    weights: &Tensor<f32>,
    gradient: &Tensor<Vector<f32, N>>,
    values: &Tensor<Vector<f32, N>>,
    column: usize,
    out: &mut Tensor<f32>,
    #[comptime] heads: Heads,
) {
    let (row, head) = (CUBE_POS / out.shape(0), CUBE_POS % out.shape(0));
    if row < gradient.shape(0) {
        let (from, to) = ((starts[row] + UNIT_POS) as usize, starts[row + 1] as usize);
        let line = head * out.shape(1);
        let mut own_mean = 0.0f32;
        for link in range_stepped(from, to, LINK_THREADS) {
            let node = entries[2 * link + 1] as usize;
            let grad_weight = head_product(gradient, row, head, values, node, column, heads);
            out[line + link] = grad_weight;
            own_mean += grad_weight * weights[line + link];
        }
        let mean = combine(own_mean, LINK_THREADS, false);
        for link in range_stepped(from, to, LINK_THREADS) {
            let grad_score = weights[line + link] * (out[line + link] - mean);
            out[line + link] = grad_score * comptime![heads.score_scale()];
        }
    }
}

/// Each head of `source` serves `sharing` query heads, and each head of `out` sums `fan` of them.
#[cube(launch)]
#[allow(clippy::too_many_arguments)]
pub fn weighted_sum<N: Size>(
    starts: &Tensor<u32>,
    entries: &Tensor<u32>,
    weights: &Tensor<f32>,
    source: &Tensor<Vector<f32, N>>,
    source_column: usize,
    out: &mut Tensor<Vector<f32, N>>,
    out_column: usize,
    sharing: usize,
    fan: usize,
    #[comptime] lanes: usize,
    #[comptime] splits: usize,
) {
    let out_heads = weights.shape(0) / fan;
    let (owner, out_head, step) = (CUBE_POS / out_heads, CUBE_POS % out_heads, N::value());
    let (lane, split) = (UNIT_POS_X as usize, UNIT_POS_Y as usize);
    if owner < out.shape(0) {
        let (from, to) = (starts[owner] as usize + split, starts[owner + 1] as usize);
        let mut sum = Vector::<f32, N>::new(0.0f32);
        for head in out_head * fan..(out_head + 1) * fan {
            let column = source_column / step + head / sharing * lanes + lane;
            for entry in range_stepped(from, to, splits) {
                let weight = weights[head * weights.shape(1) + entries[2 * entry] as usize];
                let start = entries[2 * entry + 1] as usize * source.stride(0) / step;
                sum += source[start + column] * Vector::new(weight);
            }
        }
        let mut shared = SharedMemory::<Vector<f32, N>>::new(comptime![lanes * splits]);
        shared[split * lanes + lane] = sum;
        sync_cube();
        if split == 0 {
            for other in 1..splits {
                sum += shared[other * lanes + lane];
            }
            let at = (owner * out.stride(0) + out_column) / step + out_head * lanes + lane;
            out[at] = sum;
        }
    }
}
