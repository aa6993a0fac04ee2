//! The backward pass, which computes each tile's scores again.

use std::ops::Range;

use rayon::prelude::*;

use super::TiledAttention;
use super::cache::{Scored, Summed, Sums};
use super::scores::Scores;
use super::tile::Tile;
use crate::kernels::cpu::values::Values;
use crate::kernels::slices;

/// Tiles share keys, so each key head's gradient is summed in up to so many separate parts, and
/// each part is a task. It is fixed because the order of a sum must not depend on the threads.
const PARTS: usize = 16;
/// A part has about this many pairs of a row and a key at least, to be worth its own sums.
const PART_WORK: usize = 1 << 14;

/// One key head, in the layouts that the backward pass reads.
struct Head<const BF16: bool> {
    index: usize,
    keys: Scored<BF16>,
    summed_keys: Summed<BF16>,
    values: Scored<BF16>,
}

/// What some tiles give to the gradient of one key head.
struct Part {
    /// For each of those tiles.
    queries: Vec<Vec<f32>>,
    keys: Sums,
    values: Sums,
}

impl<const BF16: bool> TiledAttention<BF16> {
    /// The gradient of `qkv`, from that of the output.
    pub(super) fn gradient(&self, qkv: &Values, grad_output: &Values) -> Values {
        let shares = equal_shares(&self.tiles);
        let of_head = |index| {
            let head = self.head(index, qkv);
            let part = |tiles: &Range<usize>| self.part(tiles.clone(), &head, qkv, grad_output);
            shares.par_iter().with_max_len(1).map(part).collect()
        };
        let mut parts: Vec<Vec<Part>> = (0..self.heads.keys).into_par_iter().map(of_head).collect();

        let mut out = Values::blank(qkv.rows(), self.heads.row_width());
        let queries = parts.iter_mut().flatten().flat_map(|part| part.queries.drain(..));
        self.scatter(&mut out, &Vec::from_iter(queries));
        out.each_row().for_each(|(slot, row)| {
            row[self.heads.query_width()..].fill(0.0);
            for (head, parts) in parts.iter().enumerate() {
                let [key, value] = self.key_and_value(head);
                for sum in parts.iter().filter_map(|part| part.keys.get(slot)) {
                    slices::add(&mut row[key.clone()], sum);
                }
                for sum in parts.iter().filter_map(|part| part.values.get(slot)) {
                    slices::add(&mut row[value.clone()], sum);
                }
            }
        });
        out
    }

    fn head(&self, index: usize, qkv: &Values) -> Head<BF16> {
        let (size, [key, value]) = (self.heads.size, self.key_and_value(index));
        let (keys, values) = (Scored::new(size), Scored::new(size));
        let mut head = Head { index, keys, summed_keys: Summed::new(size), values };
        for (slot, row) in qkv.chunks(qkv.width()).enumerate() {
            head.keys.set(slot, &row[key.clone()]);
            head.summed_keys.set(slot, &row[key.clone()]);
            head.values.set(slot, &row[value.clone()]);
        }
        head
    }

    fn part(
        &self,
        tiles: Range<usize>,
        head: &Head<BF16>,
        qkv: &Values,
        gradient: &Values,
    ) -> Part {
        let heads = self.heads;
        let (keys, values) = (Sums::new(heads.size), Sums::new(heads.size));
        let mut sums = Part { queries: Vec::new(), keys, values };
        let (mut space, mut grad_space) = (Vec::new(), Vec::new());
        for index in tiles {
            let tile = &self.tiles[index];
            let queries = self.gather(qkv, index, head.index, heads.score_scale());
            let mut weights = Scores::new(tile, heads, &queries, &head.keys, &mut space);
            let factors = weights.exponentiate();
            weights.seen().zip(factors).for_each(|(weights, by)| slices::scale(weights, by));

            let grad_output = self.gather(gradient, index, head.index, 1.0);
            let mut grad_scores =
                Scores::new(tile, heads, &grad_output, &head.values, &mut grad_space);
            grad_scores.softmax_backward(&mut weights);
            weights.spread(&grad_output, &mut sums.values);
            grad_scores.spread(&queries, &mut sums.keys);
            let grad_queries = sums.queries.push_mut(grad_scores.weighted_sums(&head.summed_keys));
            slices::scale(grad_queries, heads.score_scale());
        }
        sums
    }
}

/// Runs of `tiles` with about the same work. Neighbouring tiles read the same keys.
fn equal_shares(tiles: &[Tile]) -> Vec<Range<usize>> {
    let share = tiles.iter().map(Tile::work).sum::<usize>().div_ceil(PARTS).max(PART_WORK);
    let (mut shares, mut start, mut work) = (Vec::new(), 0, 0);
    for (index, tile) in tiles.iter().enumerate() {
        work += tile.work();
        if work >= share || index + 1 == tiles.len() {
            shares.push(start..index + 1);
            (start, work) = (index + 1, 0);
        }
    }
    shares
}
