//! Attention over a prefix tree in plain tensor operations.
//!
//! The rows are cut into tiles. Each tile gathers the keys that any of its rows sees, and a mask
//! hides the rest from each row, so the whole batch is two batched products.

use std::collections::BTreeSet;
use std::iter;

use burn::tensor::activation::softmax;
use burn::tensor::backend::Backend;
use burn::tensor::{IndexingUpdateOp::Add, Int, Tensor, s};

use crate::config::Heads;
use crate::kernels::layers::Attention;
use crate::kernels::transfer::{indices, upload};
use crate::tree::{PrefixTree, Slot, seen_from};

const TILE_ROWS: usize = 32;
/// Finite, so that the rows that pad the last tile, which see nothing, give no NaN.
const HIDDEN: f32 = -1e30;

pub struct MaskedAttention<B: Backend> {
    heads: Heads,
    slots: Tensor<B, 1, Int>,
    slots_needed: usize,
    /// `[tiles × keys]`
    keys: Tensor<B, 1, Int>,
    /// `[tiles, 1, rows × group, keys]`, to be added to the scores.
    mask: Tensor<B, 4>,
}

/// A batch cut into tiles, each `[tiles, key heads, rows × group or keys, head size]`.
struct Tiled<B: Backend> {
    queries: Tensor<B, 4>,
    keys: Tensor<B, 4>,
    values: Tensor<B, 4>,
}

impl<B: Backend> Attention<B> for MaskedAttention<B> {
    type Cache = Option<Tensor<B, 2>>;
    type Saved = ();

    const CACHED_BYTES: usize = size_of::<f32>();

    fn plan(
        tree: &PrefixTree,
        rows: &[Slot],
        heads: Heads,
        window: Option<usize>,
        device: &B::Device,
    ) -> Self {
        let seen_by = |&row: &Slot| {
            let seen = seen_from(tree.node(row).position, window);
            let ancestors = iter::successors(Some(row), |&slot| tree.node(slot).parent);
            BTreeSet::from_iter(ancestors.take(seen.len()))
        };
        let seen = Vec::from_iter(rows.iter().map(seen_by));
        let all_keys =
            |tile: &[BTreeSet<Slot>]| BTreeSet::from_iter(tile.iter().flatten().copied());
        let tiles = Vec::from_iter(seen.chunks(TILE_ROWS).map(all_keys));
        let width = tiles.iter().map(BTreeSet::len).max().unwrap_or(1);
        let height = TILE_ROWS * heads.group();

        let padded = |tile: &BTreeSet<Slot>| {
            Vec::from_iter(tile.iter().copied().chain(iter::repeat(0)).take(width))
        };
        let keys = tiles.iter().flat_map(padded);
        let mut mask = vec![HIDDEN; tiles.len() * height * width];
        for (query, line) in mask.chunks_mut(width).enumerate().take(rows.len() * heads.group()) {
            for (bias, key) in line.iter_mut().zip(&tiles[query / height]) {
                if seen[query / heads.group()].contains(key) {
                    *bias = 0.0;
                }
            }
        }
        Self {
            heads,
            slots: indices(rows.iter().copied(), device),
            slots_needed: rows.iter().max().map_or(0, |last| last + 1),
            keys: indices(keys, device),
            mask: upload(mask, [tiles.len(), 1, height, width], device),
        }
    }

    fn forward(&self, qkv: Tensor<B, 2>, cache: Option<&Self::Cache>) -> (Tensor<B, 2>, ()) {
        let (queries, own) = self.split(qkv);
        let tiled = self.tile(queries, cache.cloned().flatten().unwrap_or(own));
        (self.untile_rows(self.weights(&tiled).matmul(tiled.values)), ())
    }

    fn backward(&self, qkv: Tensor<B, 2>, (): (), gradient: Tensor<B, 2>) -> Tensor<B, 2> {
        let (queries, keys_values) = self.split(qkv);
        let grad_keys_values = keys_values.zeros_like();
        let tiled = self.tile(queries, keys_values);
        let (weights, gradient) = (self.weights(&tiled), self.tile_rows(gradient));

        let grad_values = weights.clone().transpose().matmul(gradient.clone());
        let grad_weights = gradient.matmul(tiled.values.transpose());
        let mean = (grad_weights.clone() * weights.clone()).sum_dim(3);
        let grad_scores = weights * (grad_weights - mean) * self.heads.score_scale();
        let grad_queries = self.untile_rows(grad_scores.clone().matmul(tiled.keys));
        let grad_keys = grad_scores.transpose().matmul(tiled.queries);

        let grad_gathered = Tensor::cat(vec![grad_keys, grad_values], 1).swap_dims(1, 2);
        let grad_gathered =
            grad_gathered.reshape([self.keys.dims()[0], 2 * self.heads.key_width()]);
        let grad_keys_values =
            grad_keys_values.select_assign(0, self.keys.clone(), grad_gathered, Add);
        Tensor::cat(vec![grad_queries, grad_keys_values], 1)
    }
}

impl<B: Backend> MaskedAttention<B> {
    pub fn store(&self, qkv: Tensor<B, 2>, cache: &mut Option<Tensor<B, 2>>) {
        *cache = Some(self.with_rows(cache.take(), self.split(qkv).1));
    }

    fn split(&self, qkv: Tensor<B, 2>) -> (Tensor<B, 2>, Tensor<B, 2>) {
        let width = self.heads.query_width();
        (qkv.clone().slice(s![.., ..width]), qkv.slice(s![.., width..]))
    }

    fn with_rows(&self, cache: Option<Tensor<B, 2>>, rows: Tensor<B, 2>) -> Tensor<B, 2> {
        let cache = match cache {
            Some(cache) if cache.dims()[0] >= self.slots_needed => cache,
            smaller => {
                let held = smaller.as_ref().map_or(0, |cache| cache.dims()[0]);
                let shape = [self.slots_needed.next_power_of_two() - held, rows.dims()[1]];
                let room = Tensor::zeros(shape, &rows.device());
                Tensor::cat(smaller.into_iter().chain([room]).collect(), 0)
            }
        };
        // Burn can only add to selected rows. Cancelling the old values first is exact.
        let old = cache.clone().select(0, self.slots.clone());
        let cleared = cache.select_assign(0, self.slots.clone(), -old, Add);
        cleared.select_assign(0, self.slots.clone(), rows, Add)
    }

    fn tile(&self, queries: Tensor<B, 2>, keys_values: Tensor<B, 2>) -> Tiled<B> {
        let [tiles, _, _, width] = self.mask.dims();
        let Heads { keys: heads, size, .. } = self.heads;
        let gathered = keys_values.select(0, self.keys.clone());
        let gathered = gathered.reshape([tiles, width, 2 * heads, size]).swap_dims(1, 2);
        Tiled {
            queries: self.tile_rows(queries),
            keys: gathered.clone().slice(s![.., ..heads]),
            values: gathered.slice(s![.., heads..]),
        }
    }

    fn weights(&self, tiled: &Tiled<B>) -> Tensor<B, 4> {
        let scores = tiled.queries.clone().matmul(tiled.keys.clone().transpose());
        softmax(scores * self.heads.score_scale() + self.mask.clone(), 3)
    }

    fn tile_rows(&self, x: Tensor<B, 2>) -> Tensor<B, 4> {
        let [tiles, _, height, _] = self.mask.dims();
        let [rows, width] = x.dims();
        Tensor::zeros([tiles * TILE_ROWS, width], &x.device())
            .slice_assign(s![..rows], x)
            .reshape([tiles, TILE_ROWS, self.heads.keys, width / self.heads.keys])
            .swap_dims(1, 2)
            .reshape([tiles, self.heads.keys, height, self.heads.size])
    }

    fn untile_rows(&self, x: Tensor<B, 4>) -> Tensor<B, 2> {
        let (tiles, width) = (x.dims()[0], self.heads.query_width());
        x.reshape([tiles, self.heads.keys, TILE_ROWS, width / self.heads.keys])
            .swap_dims(1, 2)
            .reshape([tiles * TILE_ROWS, width])
            .slice(s![..self.slots.dims()[0]])
    }
}
