//! Attention over a prefix tree, a tile of rows and one key head at a time.
//!
//! A tile's queries lie across the lanes of a vector, so rows that share a prefix read its keys
//! once, and every sum over keys runs down one lane in order of position. Keys that a row does not
//! see add exact zeros, so its result does not depend on its neighbours.

use burn_flex::{Flex, FlexDevice};
use rayon::prelude::*;
use rten_simd::SimdUnaryOp;
use rten_vecmath::Exp;

use super::product::{Product, View};
use super::values::{Matrix, Values};
use crate::config::Heads;
use crate::kernels::distribution::LEAST_EXPONENT;
use crate::kernels::interface::Attention;
use crate::kernels::slices;
use crate::tree::{PrefixTree, Slot, Tile};

/// How many queries a tile should hold: as many as fit one AVX-512 vector.
const LANES: usize = 16;
/// Tiles share keys, so the backward pass sums their gradients in this many separate parts. It is
/// fixed because the order of a sum must not depend on the number of threads.
const PARTS: usize = 4;

pub struct TiledAttention {
    heads: Heads,
    slots: Vec<Slot>,
    tile_rows: usize,
    tiles: Vec<Tile>,
}

/// Where keys and values are read from: the end of each row of `stride` numbers.
#[derive(Clone, Copy)]
struct Source<'a> {
    values: &'a [f32],
    stride: usize,
}

impl Attention<Flex> for TiledAttention {
    type Cache = Vec<f32>;

    fn plan(
        tree: &PrefixTree,
        rows: &[Slot],
        heads: Heads,
        window: Option<usize>,
        _: &FlexDevice,
    ) -> Self {
        let tile_rows = (LANES / heads.group()).max(1);
        let tiles = rows.chunks(tile_rows).map(|rows| tree.tile(rows, window)).collect();
        Self { heads, slots: rows.to_vec(), tile_rows, tiles }
    }

    fn forward(&self, qkv: Matrix, cache: Option<&mut Vec<f32>>) -> Matrix {
        let (qkv, heads) = (Values::of(qkv), self.heads);
        let source = match cache {
            Some(cache) => self.store(&qkv, cache),
            None => Source { values: &qkv, stride: heads.row_width() },
        };
        let width = heads.query_width();
        let mut out = Values::blank(qkv.rows(), width);
        let inputs = qkv.par_chunks(self.tile_rows * heads.row_width()).zip(&self.tiles);
        out.par_chunks_mut(self.tile_rows * width).zip(inputs).for_each_init(
            || Workspace::new(heads, self.tile_rows),
            |space, (out, (qkv, tile))| {
                for head in 0..heads.keys {
                    space.compute_weights(tile, head, qkv, source);
                    space.attend(tile);
                    space.scatter_rows(head, out, width);
                }
            },
        );
        out.into()
    }

    fn backward(&self, qkv: Matrix, gradient: Matrix) -> Matrix {
        let (qkv, gradient, heads) = (Values::of(qkv), Values::of(gradient), self.heads);
        let (width, query_width) = (heads.row_width(), heads.query_width());
        let source = Source { values: &qkv, stride: width };
        let mut out = Values::blank(qkv.rows(), width);

        let part_tiles = self.tiles.len().div_ceil(PARTS);
        let parts = out.par_chunks_mut(part_tiles * self.tile_rows * width).enumerate();
        let grad_keys_values: Vec<Values> = parts
            .map(|(part, out)| {
                let mut space = Workspace::new(heads, self.tile_rows);
                let mut sums = Values::blank(qkv.rows(), 2 * heads.key_width());
                sums.fill(0.0);
                let tiles = (part * part_tiles..).zip(out.chunks_mut(self.tile_rows * width));
                for (index, out) in tiles {
                    let (tile, first) = (&self.tiles[index], index * self.tile_rows);
                    for head in 0..heads.keys {
                        space.compute_weights(tile, head, &qkv[first * width..], source);
                        space.backward(tile, head, &gradient[first * query_width..], &mut sums);
                        space.scatter_rows(head, out, width);
                    }
                }
                sums
            })
            .collect();

        out.each_row().for_each(|(row, out)| {
            out[query_width..].fill(0.0);
            for sums in &grad_keys_values {
                slices::add(&mut out[query_width..], sums.row(row));
            }
        });
        out.into()
    }
}

impl TiledAttention {
    fn store<'a>(&self, qkv: &[f32], cache: &'a mut Vec<f32>) -> Source<'a> {
        let stride = 2 * self.heads.key_width();
        let needed = self.slots.iter().max().map_or(0, |last| (last + 1) * stride);
        cache.resize(cache.len().max(needed), 0.0);
        for (row, slot) in qkv.chunks(self.heads.row_width()).zip(&self.slots) {
            cache[slot * stride..][..stride].copy_from_slice(&row[self.heads.query_width()..]);
        }
        Source { values: cache, stride }
    }
}

/// One thread's buffers for one tile and one key head.
struct Workspace {
    heads: Heads,
    lanes: usize,
    /// For each lane, the bit of its row in [`Tile::seen_by`].
    lane_bits: Vec<u32>,
    /// `[keys, size]`
    keys: Vec<f32>,
    values: Vec<f32>,
    grad_gathered: Vec<f32>,
    /// `[queries, size]`
    queries: Vec<f32>,
    grad_output: Vec<f32>,
    result: Vec<f32>,
    /// `[size, lanes]`
    transposed: Vec<f32>,
    /// `[keys, lanes]`
    weights: Vec<f32>,
    grad_scores: Vec<f32>,
    /// `[lanes]`
    reduced: Vec<f32>,
}

impl Workspace {
    fn new(heads: Heads, tile_rows: usize) -> Self {
        let lanes = (tile_rows * heads.group()).next_multiple_of(LANES);
        Self {
            heads,
            lanes,
            lane_bits: (0..lanes).map(|lane| 1 << (lane / heads.group())).collect(),
            keys: Vec::new(),
            values: Vec::new(),
            grad_gathered: Vec::new(),
            queries: Vec::new(),
            grad_output: Vec::new(),
            result: Vec::new(),
            transposed: vec![0.0; heads.size * lanes],
            weights: Vec::new(),
            grad_scores: Vec::new(),
            reduced: vec![0.0; lanes],
        }
    }

    /// Gathers the tile's queries, keys and values, and computes the attention weights.
    fn compute_weights(&mut self, tile: &Tile, head: usize, qkv: &[f32], source: Source) {
        let Self { heads, lanes, .. } = *self;
        self.keys.clear();
        self.values.clear();
        for slot in &tile.keys {
            let at = (slot + 1) * source.stride - 2 * heads.key_width() + head * heads.size;
            self.keys.extend_from_slice(&source.values[at..][..heads.size]);
            self.values.extend_from_slice(&source.values[at + heads.key_width()..][..heads.size]);
        }
        gather_rows(&mut self.queries, qkv, heads.row_width(), tile, head, heads);
        slices::scale(&mut self.queries, heads.score_scale());
        transpose(&mut self.transposed, &self.queries, heads.size);

        self.weights.resize(tile.keys.len() * lanes, 0.0);
        Product::new(View::new(&self.keys, heads.size), View::new(&self.transposed, lanes))
            .write(&mut self.weights);
        self.softmax(tile);
    }

    /// A softmax down each lane, over the keys that its row sees.
    fn softmax(&mut self, tile: &Tile) {
        let Self { lanes, weights, reduced, lane_bits, .. } = self;
        reduced.fill(f32::MIN);
        for (scores, &seen_by) in weights.chunks_exact_mut(*lanes).zip(&tile.seen_by) {
            for ((score, peak), bit) in scores.iter_mut().zip(&mut *reduced).zip(&*lane_bits) {
                *score = if seen_by as u32 & bit == 0 { f32::NEG_INFINITY } else { *score };
                *peak = if *score > *peak { *score } else { *peak };
            }
        }
        down_lanes(weights, reduced, |score, peak| {
            let exponent = *score - *peak;
            *score = if exponent < LEAST_EXPONENT { f32::NEG_INFINITY } else { exponent };
        });
        Exp {}.map_mut(weights);
        reduced.fill(0.0);
        down_lanes(weights, reduced, |weight, total| *total += *weight);
        // A lane that sees anything sums to at least 1; the spare ones must not divide by 0.
        reduced.iter_mut().for_each(|total| *total = total.max(1.0).recip());
        down_lanes(weights, reduced, |weight, inverse| *weight *= *inverse);
    }

    fn attend(&mut self, tile: &Tile) {
        let queries = tile.rows * self.heads.group();
        let weights = View::new(&self.weights, self.lanes).transposed().first_rows(queries);
        self.result.resize(self.queries.len(), 0.0);
        Product::new(weights, View::new(&self.values, self.heads.size)).write(&mut self.result);
    }

    /// Leaves the queries' gradient in `result`, and adds that of keys and values to `sums`.
    fn backward(&mut self, tile: &Tile, head: usize, gradient: &[f32], sums: &mut [f32]) {
        let Self { heads, lanes, .. } = *self;
        let (size, queries) = (heads.size, tile.rows * heads.group());
        gather_rows(&mut self.grad_output, gradient, heads.query_width(), tile, head, heads);
        transpose(&mut self.transposed, &self.grad_output, size);
        self.grad_scores.resize(self.weights.len(), 0.0);
        Product::new(View::new(&self.values, size), View::new(&self.transposed, lanes))
            .write(&mut self.grad_scores);
        self.softmax_backward();

        let by_query = |values| View::new(values, lanes).transposed().first_rows(queries);
        self.result.resize(self.queries.len(), 0.0);
        Product::new(by_query(&self.grad_scores), View::new(&self.keys, size))
            .write(&mut self.result);
        slices::scale(&mut self.result, heads.score_scale());

        self.grad_gathered.resize(self.keys.len(), 0.0);
        let grad_keys = (&self.grad_scores, &self.queries, 0);
        let grad_values = (&self.weights, &self.grad_output, heads.key_width());
        for (left, right, offset) in [grad_keys, grad_values] {
            Product::new(by_query(left).transposed(), View::new(right, size))
                .write(&mut self.grad_gathered);
            for (slot, gradient) in tile.keys.iter().zip(self.grad_gathered.chunks_exact(size)) {
                slices::add(
                    &mut sums[slot * 2 * heads.key_width() + offset + head * size..],
                    gradient,
                );
            }
        }
    }

    /// Turns the gradient of the weights, in `grad_scores`, into that of the scores.
    fn softmax_backward(&mut self) {
        let Self { lanes, weights, grad_scores, reduced, .. } = self;
        slices::multiply(grad_scores, weights);
        reduced.fill(0.0);
        down_lanes(grad_scores, reduced, |weighted, mean| *mean += *weighted);
        for (line, weights) in
            grad_scores.chunks_exact_mut(*lanes).zip(weights.chunks_exact(*lanes))
        {
            for ((weighted, weight), mean) in line.iter_mut().zip(weights).zip(&*reduced) {
                *weighted -= weight * mean;
            }
        }
    }

    /// Copies `result` to this key head's queries in rows of `stride`.
    fn scatter_rows(&self, head: usize, out: &mut [f32], stride: usize) {
        let width = self.heads.group() * self.heads.size;
        for (row, result) in out.chunks_mut(stride).zip(self.result.chunks(width)) {
            row[head * width..][..width].copy_from_slice(result);
        }
    }
}

/// Collects the query heads that share one key head, from rows of `stride`.
fn gather_rows(
    out: &mut Vec<f32>,
    x: &[f32],
    stride: usize,
    tile: &Tile,
    head: usize,
    heads: Heads,
) {
    let width = heads.group() * heads.size;
    out.clear();
    for row in x.chunks(stride).take(tile.rows) {
        out.extend_from_slice(&row[head * width..][..width]);
    }
}

/// Puts each row of `x` into a lane of `out`.
fn transpose(out: &mut [f32], x: &[f32], size: usize) {
    let lanes = out.len() / size;
    for (lane, row) in x.chunks_exact(size).enumerate() {
        for (line, &value) in out.chunks_exact_mut(lanes).zip(row) {
            line[lane] = value;
        }
    }
}

/// Visits every value of a `[keys, lanes]` matrix in order of keys, with its lane's state.
fn down_lanes(values: &mut [f32], states: &mut [f32], visit: impl Fn(&mut f32, &mut f32)) {
    let lanes = states.len();
    for (index, states) in states.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
        // A local copy stays in registers.
        let mut held = *states;
        for line in values.chunks_exact_mut(lanes) {
            let line = &mut line[index * LANES..][..LANES];
            line.iter_mut().zip(&mut held).for_each(|(value, state)| visit(value, state));
        }
        *states = held;
    }
}
