//! Attention over a prefix tree, a tile of rows and one key head at a time.
//!
//! Rows that share a prefix read its keys together. Every sum over keys runs in order of position,
//! and keys that a row does not see add exact zeros, so its result does not depend on its
//! neighbours. Only one tile's scores are held by a thread, so memory is linear in length.

mod backward;
mod cache;
mod scores;
mod tile;

use std::cell::RefCell;
use std::ops::Range;

use burn_flex::{Flex, FlexDevice};
use rayon::prelude::*;

use self::cache::{Pair, Scored, Summed};
use self::scores::Scores;
use self::tile::Tile;
use super::values::{Matrix, Values};
use crate::config::Heads;
use crate::kernels::layers::Attention;
use crate::kernels::slices;
use crate::tree::{PrefixTree, Slot};

/// About how many queries a tile holds for each key head.
const QUERIES: usize = 48;
/// Fewer rows than this are stored or copied by one thread.
const TASK_ROWS: usize = 16;

thread_local! {
    /// Room for one tile's scores.
    static SPACE: RefCell<Vec<f32>> = const { RefCell::new(Vec::new()) };
}

/// With `BF16`, the cache is in bf16, and so are the factors of every product.
pub struct TiledAttention<const BF16: bool> {
    heads: Heads,
    slots: Vec<Slot>,
    tile_rows: usize,
    tiles: Vec<Tile>,
}

impl<const BF16: bool> Attention<Flex> for TiledAttention<BF16> {
    /// The keys and values of each key head.
    type Cache = Vec<Pair<BF16>>;
    type Saved = ();

    const CACHED_BYTES: usize = if BF16 { 2 } else { 4 };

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

    fn forward(&self, qkv: Matrix, cache: Option<&Self::Cache>) -> (Matrix, ()) {
        let mut own = Vec::new();
        let cache = cache.unwrap_or_else(|| {
            self.store(qkv.clone(), &mut own);
            &own
        });
        let (qkv, heads) = (Values::of(qkv), self.heads);
        let attend = |task: usize, space: &mut Vec<f32>| {
            let (head, tile) = (task / self.tiles.len(), task % self.tiles.len());
            let queries = self.gather(&qkv, tile, head, heads.score_scale());
            let Pair { keys, values } = &cache[head];
            let mut weights = Scores::new(&self.tiles[tile], heads, &queries, keys, space);
            let factors = weights.exponentiate();
            let mut sums = weights.weighted_sums(values);
            sums.chunks_mut(heads.size).zip(factors).for_each(|(sum, by)| slices::scale(sum, by));
            sums
        };
        // Tiles differ in their work, so each can be taken by any thread.
        let tasks = (0..heads.keys * self.tiles.len()).into_par_iter().with_max_len(1);
        let results: Vec<_> =
            tasks.map(|task| SPACE.with_borrow_mut(|space| attend(task, space))).collect();

        let mut out = Values::blank(qkv.rows(), heads.query_width());
        self.scatter(&mut out, &results);
        (out.into(), ())
    }

    fn backward(&self, qkv: Matrix, (): (), gradient: Matrix) -> Matrix {
        self.gradient(&Values::of(qkv), &Values::of(gradient)).into()
    }
}

impl<const BF16: bool> TiledAttention<BF16> {
    /// Adds the rows' keys and values to `cache`.
    pub fn store(&self, qkv: Matrix, cache: &mut Vec<Pair<BF16>>) {
        let (qkv, Heads { keys: count, size, .. }) = (Values::of(qkv), self.heads);
        cache.resize_with(count, || Pair { keys: Scored::new(size), values: Summed::new(size) });
        let heads_in_a_task = if qkv.rows() < TASK_ROWS { count } else { 1 };
        cache.par_iter_mut().enumerate().with_min_len(heads_in_a_task).for_each(|(head, pair)| {
            let [key, value] = self.key_and_value(head);
            for (row, &slot) in qkv.chunks(qkv.width()).zip(&self.slots) {
                pair.keys.set(slot, &row[key.clone()]);
                pair.values.set(slot, &row[value.clone()]);
            }
        });
    }

    /// Where a row has the key and the value of `head`.
    fn key_and_value(&self, head: usize) -> [Range<usize>; 2] {
        let key = self.heads.query_width() + head * self.heads.size;
        [key, key + self.heads.key_width()].map(|start| start..start + self.heads.size)
    }

    /// A tile's query heads that share the key `head`, times `factor`.
    fn gather(&self, x: &Values, tile: usize, head: usize, factor: f32) -> Vec<f32> {
        let width = self.heads.group() * self.heads.size;
        let rows = x.chunks(x.width()).skip(tile * self.tile_rows).take(self.tile_rows);
        let mut queries = Vec::from_iter(rows.map(|row| &row[head * width..][..width])).concat();
        slices::scale(&mut queries, factor);
        queries
    }

    /// The reverse of [`Self::gather`], for every tile of each key head in turn.
    fn scatter(&self, out: &mut Values, queries: &[Vec<f32>]) {
        let (width, stride) = (self.heads.group() * self.heads.size, out.width());
        let tiles = out.par_blocks(self.tile_rows).enumerate();
        tiles.with_min_len(TASK_ROWS.div_ceil(self.tile_rows)).for_each(|(tile, rows)| {
            for (head, queries) in queries[tile..].iter().step_by(self.tiles.len()).enumerate() {
                for (row, queries) in rows.chunks_mut(stride).zip(queries.chunks(width)) {
                    row[head * width..][..width].copy_from_slice(queries);
                }
            }
        });
    }
}
