//! Attention over a prefix tree, a tile of rows and one key head at a time.
//!
//! Rows that share a prefix read its keys together. Every sum over keys runs in order of position,
//! and keys that a row does not see add exact zeros, so its result does not depend on its
//! neighbours. Only one tile's scores are held by a thread, so memory is linear in length.

mod cache;
mod scores;
mod tile;

use std::ops::Range;

use burn_flex::{Flex, FlexDevice};
use rayon::prelude::*;

use self::cache::Pair;
use self::scores::Scores;
use self::tile::Tile;
use super::values::{Matrix, Values};
use crate::config::Heads;
use crate::kernels::layers::Attention;
use crate::kernels::slices;
use crate::tree::{PrefixTree, Slot};

/// About how many queries a tile holds for each key head.
const QUERIES: usize = 48;
/// Tiles share keys, so the backward pass sums their gradients in this many separate parts. It is
/// fixed because the order of a sum must not depend on the number of threads.
const PARTS: usize = 4;

pub struct TiledAttention {
    heads: Heads,
    slots: Vec<Slot>,
    tile_rows: usize,
    tiles: Vec<Tile>,
}

/// What some tiles give to the gradient of one key head.
struct HeadGradient {
    /// For each of those tiles.
    queries: Vec<Vec<f32>>,
    /// Both have a row for every slot.
    keys: Vec<f32>,
    values: Vec<f32>,
}

impl Attention<Flex> for TiledAttention {
    /// The keys and values of each key head.
    type Cache = Vec<Pair>;
    type Saved = ();

    fn plan(
        tree: &PrefixTree,
        rows: &[Slot],
        heads: Heads,
        window: Option<usize>,
        _: &FlexDevice,
    ) -> Self {
        let tile_rows = QUERIES.div_ceil(heads.group());
        let tiles = rows.chunks(tile_rows).map(|rows| Tile::new(tree, rows, window)).collect();
        Self { heads, slots: rows.to_vec(), tile_rows, tiles }
    }

    fn forward(&self, qkv: Matrix, cache: Option<&Vec<Pair>>) -> (Matrix, ()) {
        let mut own = Vec::new();
        let cache = cache.unwrap_or_else(|| {
            self.store(qkv.clone(), &mut own);
            &own
        });
        let (qkv, heads) = (Values::of(qkv), self.heads);
        let attend = |space: &mut Vec<f32>, task: usize| {
            let (head, tile) = (task / self.tiles.len(), task % self.tiles.len());
            let queries = self.gather(&qkv, tile, head, heads.score_scale());
            let Pair { scored: keys, summed: values } = &cache[head];
            let mut weights = Scores::new(&self.tiles[tile], heads, &queries, keys, space);
            let factors = weights.exponentiate();
            let mut sums = weights.weighted_sums(values);
            sums.chunks_mut(heads.size).zip(factors).for_each(|(sum, by)| slices::scale(sum, by));
            sums
        };
        let tasks = (0..heads.keys * self.tiles.len()).into_par_iter();
        let results: Vec<_> = tasks.map_init(Vec::new, attend).collect();

        let mut out = Values::blank(qkv.rows(), heads.query_width());
        for (task, result) in results.iter().enumerate() {
            self.scatter(&mut out, task % self.tiles.len(), task / self.tiles.len(), result);
        }
        (out.into(), ())
    }

    fn backward(&self, qkv: Matrix, (): (), gradient: Matrix) -> Matrix {
        let (qkv, gradient, heads) = (Values::of(qkv), Values::of(gradient), self.heads);
        let mut out = Values::blank(qkv.rows(), heads.row_width());
        out.fill(0.0);
        for head in 0..heads.keys {
            let [key, value] = self.key_and_value(head);
            let mut pairs = [(); 2].map(|()| Pair::new(heads.size));
            self.fill(&mut pairs[0], &qkv, [key.clone(), key.clone()]);
            self.fill(&mut pairs[1], &qkv, [value.clone(), value.clone()]);
            // Later tiles see more keys, so the parts take turns.
            let tiles_of = |part| (part..self.tiles.len()).step_by(PARTS);
            let of_part = |part| self.head_gradient(tiles_of(part), head, &qkv, &pairs, &gradient);
            let parts: Vec<_> = (0..PARTS).into_par_iter().map(of_part).collect();

            for (part, HeadGradient { queries, keys, values }) in parts.iter().enumerate() {
                for (tile, queries) in tiles_of(part).zip(queries) {
                    self.scatter(&mut out, tile, head, queries);
                }
                let sums = keys.chunks(heads.size).zip(values.chunks(heads.size));
                for (row, (grad_key, grad_value)) in out.chunks_mut(heads.row_width()).zip(sums) {
                    slices::add(&mut row[key.clone()], grad_key);
                    slices::add(&mut row[value.clone()], grad_value);
                }
            }
        }
        out.into()
    }
}

impl TiledAttention {
    /// Adds the rows' keys and values to `cache`.
    pub fn store(&self, qkv: Matrix, cache: &mut Vec<Pair>) {
        let qkv = Values::of(qkv);
        cache.resize_with(self.heads.keys, || Pair::new(self.heads.size));
        for (head, pair) in cache.iter_mut().enumerate() {
            self.fill(pair, &qkv, self.key_and_value(head));
        }
    }

    fn head_gradient(
        &self,
        tiles: impl Iterator<Item = usize>,
        head: usize,
        qkv: &Values,
        [keys, values]: &[Pair; 2],
        gradient: &Values,
    ) -> HeadGradient {
        let (heads, zeros) = (self.heads, || vec![0.0; qkv.rows() * self.heads.size]);
        let mut sums = HeadGradient { queries: Vec::new(), keys: zeros(), values: zeros() };
        let (mut space, mut grad_space) = (Vec::new(), Vec::new());
        for index in tiles {
            let (tile, queries) =
                (&self.tiles[index], self.gather(qkv, index, head, heads.score_scale()));
            let mut weights = Scores::new(tile, heads, &queries, &keys.scored, &mut space);
            let factors = weights.exponentiate();
            weights.seen().zip(factors).for_each(|(weights, by)| slices::scale(weights, by));

            let grad_output = self.gather(gradient, index, head, 1.0);
            let mut grad_scores =
                Scores::new(tile, heads, &grad_output, &values.scored, &mut grad_space);
            grad_scores.softmax_backward(&mut weights);
            weights.spread(&grad_output, &mut sums.values);
            grad_scores.spread(&queries, &mut sums.keys);
            let grad_queries = sums.queries.push_mut(grad_scores.weighted_sums(&keys.summed));
            slices::scale(grad_queries, heads.score_scale());
        }
        sums
    }

    /// Where a row has the key and the value of `head`.
    fn key_and_value(&self, head: usize) -> [Range<usize>; 2] {
        let key = self.heads.query_width() + head * self.heads.size;
        [key, key + self.heads.key_width()].map(|start| start..start + self.heads.size)
    }

    fn fill(&self, pair: &mut Pair, qkv: &Values, [scored, summed]: [Range<usize>; 2]) {
        for (row, &slot) in qkv.chunks(qkv.width()).zip(&self.slots) {
            pair.scored.set(slot, &row[scored.clone()]);
            pair.summed.set(slot, &row[summed.clone()]);
        }
    }

    /// A tile's query heads that share the key `head`, times `factor`.
    fn gather(&self, x: &Values, tile: usize, head: usize, factor: f32) -> Vec<f32> {
        let width = self.heads.group() * self.heads.size;
        let rows = x.chunks(x.width()).skip(tile * self.tile_rows).take(self.tile_rows);
        let mut queries = Vec::from_iter(rows.map(|row| &row[head * width..][..width])).concat();
        slices::scale(&mut queries, factor);
        queries
    }

    /// The reverse of [`Self::gather`].
    fn scatter(&self, out: &mut Values, tile: usize, head: usize, queries: &[f32]) {
        let (width, stride) = (self.heads.group() * self.heads.size, out.width());
        let rows = out.chunks_mut(stride).skip(tile * self.tile_rows);
        for (row, queries) in rows.zip(queries.chunks(width)) {
            row[head * width..][..width].copy_from_slice(queries);
        }
    }
}
