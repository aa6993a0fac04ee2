//! A number for each query of a tile and each position, and the products that make and use them.

use std::ops::Range;

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, Simd, SimdOp, SimdUnaryOp};
use rten_vecmath::Exp;

use super::cache::{PANEL, Scored, Summed, Sums};
use super::tile::{Span, Tile};
use crate::config::Heads;
use crate::kernels::cpu::dots;
use crate::kernels::cpu::product::{Product, View};
use crate::kernels::distribution::LEAST_EXPONENT;
use crate::kernels::slices::{self, vectorized};

/// The floats of a cache line. An odd number of lines in a row keeps rows out of each other's way.
const LINE: usize = 16;

/// With `BF16`, both sides of every product are rounded to bf16.
pub struct Scores<'a, const BF16: bool> {
    tile: &'a Tile,
    heads: Heads,
    stride: usize,
    values: &'a mut [f32],
}

impl<'a, const BF16: bool> Scores<'a, BF16> {
    /// The dot products of `queries` with the `keys` that they see. `space` is working space.
    pub fn new(
        tile: &'a Tile,
        heads: Heads,
        queries: &[f32],
        keys: &Scored<BF16>,
        space: &'a mut Vec<f32>,
    ) -> Self {
        let stride = (tile.positions.len().div_ceil(LINE) | 1) * LINE;
        let length = tile.seen.len() * heads.group() * stride;
        space.resize(space.len().max(length), 0.0);
        let scores = Self { tile, heads, stride, values: &mut space[..length] };
        let depth = if BF16 { heads.size.div_ceil(2) } else { heads.size };
        let mut rounded = Vec::new();
        if BF16 {
            rounded.resize(queries.len() / heads.size * depth, 0.0);
            let rows = queries.chunks(heads.size).zip(rounded.chunks_mut(depth));
            rows.for_each(|(query, words)| dots::round(query, words));
        }
        let queries = if BF16 { &rounded } else { queries };
        for span in &tile.spans {
            let (queries, start) = (&queries[scores.vectors(span, depth)], scores.start(span));
            Self::product(View::new(queries, depth), keys.view(&span.keys))
                .write_strided(&mut scores.values[start..], stride);
        }
        scores
    }

    /// Turns each query's scores into weights that are not yet divided by their sum, and returns
    /// one over each sum.
    pub fn exponentiate(&mut self) -> Vec<f32> {
        Exponentiate(self.seen()).dispatch()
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
    pub fn weighted_sums(&self, vectors: &Summed<BF16>) -> Vec<f32> {
        let (queries, size) = (self.tile.seen.len() * self.heads.group(), self.heads.size);
        let mut sums = vec![0.0; queries * size];
        let mut rounded = vec![0.0; if BF16 { queries * PANEL / 2 } else { 0 }];
        for span in &self.tile.spans {
            let weights =
                if BF16 { self.round_by_slots(span, &mut rounded) } else { self.view(span) };
            Self::product(weights, vectors.view(&span.keys))
                .accumulating()
                .write(&mut sums[self.vectors(span, size)]);
        }
        sums
    }

    /// The span's weights in pairs, as [`Summed`] pairs its slots. Those outside it weigh 0.
    fn round_by_slots<'w>(&self, span: &Span, words: &'w mut [f32]) -> View<'w> {
        let skipped = span.keys.slot % 2;
        let depth = (skipped + span.keys.positions.len()).div_ceil(2);
        let words = &mut words[self.vectors(span, depth)];
        for (weights, words) in self.lines(span).zip(words.chunks_mut(depth)) {
            dots::round_in_order(weights, skipped, words);
        }
        View::new(words, depth)
    }

    /// Adds to each slot's sum the queries' `vectors`, by their weights for that slot.
    pub fn spread(&self, vectors: &[f32], sums: &mut Sums) {
        let size = self.heads.size;
        let (mut weight_pairs, mut vector_pairs) = (Vec::new(), Vec::new());
        for spans in self.tile.spans.chunk_by(|one, other| one.rows == other.rows) {
            let own = &vectors[self.vectors(&spans[0], size)];
            let own = if BF16 {
                pair_rows(own.chunks(size), &mut vector_pairs)
            } else {
                View::new(own, size)
            };
            for span in spans {
                let weights = if BF16 {
                    pair_rows(self.lines(span), &mut weight_pairs)
                } else {
                    self.view(span)
                };
                Self::product(weights.transposed(), own)
                    .accumulating()
                    .write(sums.of_run(&span.keys));
            }
        }
    }

    /// Turns the gradient of the `weights` into that of the scores.
    pub fn softmax_backward(&mut self, weights: &mut Scores<BF16>) {
        for (gradient, weights) in self.seen().zip(weights.seen()) {
            let mean = slices::dot(gradient, weights);
            vectorized! {
                for (gradient, weight) in gradient.iter_mut().zip(weights) {
                    *gradient = *weight * (*gradient - mean);
                }
            }
        }
    }

    fn product<'v>(left: View<'v>, right: View<'v>) -> Product<'v> {
        if BF16 { Product::paired(left, right) } else { Product::new(left, right) }
    }

    /// Each of the span's queries' values for its keys.
    fn lines(&self, span: &Span) -> impl ExactSizeIterator<Item = &[f32]> {
        let (start, keys) = (self.start(span), span.keys.positions.len());
        let queries = 0..span.rows.len() * self.heads.group();
        queries.map(move |query| &self.values[start + query * self.stride..][..keys])
    }

    fn view(&self, span: &Span) -> View<'_> {
        let shape = [span.rows.len() * self.heads.group(), span.keys.positions.len()];
        View::strided(&self.values[self.start(span)..], shape, [self.stride, 1])
    }

    fn start(&self, span: &Span) -> usize {
        let column = span.keys.positions.start - self.tile.positions.start;
        span.rows.start * self.heads.group() * self.stride + column
    }

    /// Where the span's queries lie in a list of `size` words for each of the tile's.
    fn vectors(&self, span: &Span, size: usize) -> Range<usize> {
        let width = self.heads.group() * size;
        span.rows.start * width..span.rows.end * width
    }
}

/// Rounds each two `rows` into one row of `words`. If their number is odd, the last is paired with 0.
fn pair_rows<'r, 'w>(
    mut rows: impl ExactSizeIterator<Item = &'r [f32]>,
    words: &'w mut Vec<f32>,
) -> View<'w> {
    let (mut width, pairs) = (0, rows.len().div_ceil(2));
    for pair in 0..pairs {
        let (first, second) = (rows.next().unwrap_or_default(), rows.next());
        width = first.len();
        words.resize(words.len().max(pairs * width + dots::LANES), 0.0);
        let (second, mask) = second.map_or((first, 0), |second| (second, u32::MAX));
        let line = &mut words[pair * width..][..width];
        vectorized! {
            for (word, (&first, &second)) in line.iter_mut().zip(first.iter().zip(second)) {
                *word = f32::from_bits(dots::upper_half(first) | (dots::upper_half(second) & mask) >> 16);
            }
        }
    }
    View::strided(words, [pairs, width], [width, 1])
}

/// Replaces each score of some lines by `exp(score − peak)`, and gives one over each line's sum.
struct Exponentiate<L>(L);

impl<'a, L: Iterator<Item = &'a mut [f32]>> SimdOp for Exponentiate<L> {
    type Output = Vec<f32>;

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) -> Vec<f32> {
        let (ops, mut inverse_totals) = (isa.f32(), Vec::with_capacity(self.0.size_hint().0));
        let (lanes, least) = (ops.len(), ops.splat(LEAST_EXPONENT));
        for scores in self.0 {
            let (whole, tail) = scores.split_at_mut(scores.len() / lanes * lanes);
            let (last, is_in_tail) = ops.load_pad(tail);
            let mut peaks = ops.select(last, ops.splat(f32::MIN), is_in_tail);
            for some in whole.chunks_exact(lanes) {
                peaks = ops.max(peaks, ops.load(some));
            }
            let peak = ops.splat(peaks.to_array().into_iter().fold(f32::MIN, f32::max));

            let last = exp_above(isa, ops.sub(last, peak), least);
            tail.copy_from_slice(&last.to_array().as_ref()[..tail.len()]);
            let mut totals = ops.select(last, ops.zero(), is_in_tail);
            for some in whole.chunks_exact_mut(lanes) {
                let weights = exp_above(isa, ops.sub(ops.load(some), peak), least);
                ops.store(weights, some);
                totals = ops.add(totals, weights);
            }
            inverse_totals.push(ops.sum(totals).recip());
        }
        inverse_totals
    }
}

/// `exp(x)`, but no less than `exp(least)`. NaN stays NaN.
#[inline(always)]
fn exp_above<I: Isa>(isa: I, x: I::F32, least: I::F32) -> I::F32 {
    Exp {}.eval(isa, isa.f32().select(least, x, isa.f32().lt(x, least)))
}
