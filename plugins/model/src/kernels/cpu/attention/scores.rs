//! A number for each query of a tile and each position, and the products that make and use them.

use std::ops::Range;

use rten_simd::{SimdOp, SimdUnaryOp};
use rten_vecmath::{Exp, MaxNum, Sum};

use super::cache::Panels;
use super::tile::{Span, Tile};
use crate::config::Heads;
use crate::kernels::cpu::product::{Product, View};
use crate::kernels::distribution::LEAST_EXPONENT;
use crate::kernels::slices;

/// The floats of a cache line. An odd number of lines in a row keeps rows out of each other's way.
const LINE: usize = 16;

pub struct Scores<'a> {
    tile: &'a Tile,
    heads: Heads,
    stride: usize,
    values: &'a mut [f32],
}

impl<'a> Scores<'a> {
    /// The dot products of `queries` with the `keys` that they see. `space` is working space.
    pub fn new(
        tile: &'a Tile,
        heads: Heads,
        queries: &[f32],
        keys: &Panels<true>,
        space: &'a mut Vec<f32>,
    ) -> Self {
        let stride = (tile.positions.len().div_ceil(LINE) | 1) * LINE;
        let length = tile.seen.len() * heads.group() * stride;
        space.resize(space.len().max(length), 0.0);
        let scores = Self { tile, heads, stride, values: &mut space[..length] };
        for span in &tile.spans {
            let (queries, start) = (&queries[scores.vectors(span)], scores.start(span));
            Product::new(View::new(queries, heads.size), keys.view(&span.keys))
                .write_strided(&mut scores.values[start..], stride);
        }
        scores
    }

    /// Turns each query's scores into weights that are not yet divided by their sum, and returns
    /// one over each sum.
    pub fn exponentiate(&mut self) -> Vec<f32> {
        let inverse_total = |scores: &mut [f32]| {
            let peak = MaxNum::new(scores).dispatch();
            for score in scores.iter_mut() {
                *score =
                    if *score - peak < LEAST_EXPONENT { LEAST_EXPONENT } else { *score - peak };
            }
            Exp {}.map_mut(scores);
            Sum::new(scores).dispatch().recip()
        };
        self.seen().map(inverse_total).collect()
    }

    /// Each query's values at the positions that it sees. All others are set to 0.
    pub fn seen(&mut self) -> impl Iterator<Item = &mut [f32]> {
        let (tile, group) = (self.tile, self.heads.group());
        self.values.chunks_exact_mut(self.stride).enumerate().map(move |(query, line)| {
            let seen = &tile.seen[query / group];
            let (before, rest) = line.split_at_mut(seen.start - tile.positions.start);
            let (seen, after) = rest.split_at_mut(seen.len());
            before.fill(0.0);
            after.fill(0.0);
            seen
        })
    }

    /// For each query, the sum of `vectors` by these weights.
    pub fn weighted_sums(&self, vectors: &Panels<false>) -> Vec<f32> {
        let mut sums = vec![0.0; self.tile.seen.len() * self.heads.group() * self.heads.size];
        for span in &self.tile.spans {
            Product::new(self.view(span), vectors.view(&span.keys))
                .accumulating()
                .write(&mut sums[self.vectors(span)]);
        }
        sums
    }

    /// Adds to each slot's row of `sums` the queries' `vectors`, by their weights for that slot.
    pub fn spread(&self, vectors: &[f32], sums: &mut [f32]) {
        let size = self.heads.size;
        for span in &self.tile.spans {
            Product::new(
                self.view(span).transposed(),
                View::new(&vectors[self.vectors(span)], size),
            )
            .accumulating()
            .write(&mut sums[span.keys.slot * size..][..span.keys.positions.len() * size]);
        }
    }

    /// Turns the gradient of the `weights` into that of the scores.
    pub fn softmax_backward(&mut self, weights: &mut Scores) {
        for (gradient, weights) in self.seen().zip(weights.seen()) {
            let mean = slices::dot(gradient, weights);
            for (gradient, weight) in gradient.iter_mut().zip(weights) {
                *gradient = *weight * (*gradient - mean);
            }
        }
    }

    fn view(&self, span: &Span) -> View<'_> {
        let shape = [span.rows.len() * self.heads.group(), span.keys.positions.len()];
        View::strided(&self.values[self.start(span)..], shape, [self.stride, 1])
    }

    fn start(&self, span: &Span) -> usize {
        let column = span.keys.positions.start - self.tile.positions.start;
        span.rows.start * self.heads.group() * self.stride + column
    }

    /// Where the span's queries lie in a list of a vector for each of the tile's.
    fn vectors(&self, span: &Span) -> Range<usize> {
        let width = self.heads.group() * self.heads.size;
        span.rows.start * width..span.rows.end * width
    }
}
