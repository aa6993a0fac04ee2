//! A frozen matrix and its adapter, multiplied in one pass over the output.

use std::sync::OnceLock;

use rayon::prelude::*;

use super::dots;
use super::packed::{Packed, get_or_pack};
use super::product::{Product, View};
use super::strip::{Format, TILE_ROWS};
use super::values::{Matrix, Values};

/// Few, so that a step of decoding has work for a second thread, which would otherwise fall asleep.
const TASK_ROWS: usize = 4 * TILE_ROWS;

/// An adapter's two matrices, in the order in which each pass multiplies by them. They are packed
/// on their first use, and rounded to bf16 if the frozen matrix's inputs are.
#[derive(Default)]
pub struct PackedLora {
    forward: OnceLock<[Packed; 2]>,
    backward: OnceLock<[Packed; 2]>,
}

impl PackedLora {
    /// `x·weight + (x·a)·b`, and `x·a`.
    pub fn forward(&self, x: Matrix, weight: &Packed, a: &Matrix, b: &Matrix) -> [Matrix; 2] {
        let both = || [a, b].map(|matrix| pack(matrix, false, weight));
        multiply(Values::of(x), weight, get_or_pack(&self.forward, both))
    }

    /// `gradient·weight + (gradient·bᵀ)·aᵀ`, and `gradient·bᵀ`.
    pub fn backward(
        &self,
        gradient: Matrix,
        weight: &Packed,
        a: &Matrix,
        b: &Matrix,
    ) -> [Matrix; 2] {
        let both = || [b, a].map(|matrix| pack(matrix, true, weight));
        multiply(Values::of(gradient), weight, get_or_pack(&self.backward, both))
    }
}

fn pack(matrix: &Matrix, transposes: bool, weight: &Packed) -> Packed {
    let ([rows, width], values) = (matrix.dims(), Values::of(matrix.clone()));
    let (shape, [down, across]) =
        if transposes { ([width, rows], [1, width]) } else { ([rows, width], [width, 1]) };
    let values = &values[..];
    let value = |row, column| values[row * down + column * across];
    if weight.format() == Format::DepthPairs {
        let rounded = |row, column| f32::from_bits(dots::upper_half(value(row, column)));
        Packed::new(shape, Format::DepthPairs, rounded)
    } else {
        Packed::new(shape, Format::F32, value)
    }
}

fn multiply(x: Values, weight: &Packed, [first, second]: &[Packed; 2]) -> [Matrix; 2] {
    let mut low_rank = Values::blank(x.rows(), first.shape()[1]);
    let mut out = Values::blank(x.rows(), weight.shape()[1]);
    let mut write = |x: View, low_rank: View| {
        Product::packed(x, weight)
            .plus(&Product::packed(low_rank, second))
            .write_parallel(&mut out);
    };
    if weight.format() == Format::DepthPairs {
        let [x_pairs, low_rank_pairs] = round_and_multiply(&x, first, &mut low_rank);
        write(x_pairs.view(), low_rank_pairs.view());
    } else {
        Product::packed(x.view(), first).write_parallel(&mut low_rank);
        write(x.view(), low_rank.view());
    }
    [out.into(), low_rank.into()]
}

/// Writes `x·first` to `low_rank`, and gives both `x` and that in pairs. Each block of rows is
/// read from memory once for all three.
fn round_and_multiply(x: &Values, first: &Packed, low_rank: &mut Values) -> [Values; 2] {
    let widths = [x.width(), low_rank.width()];
    let [mut x_pairs, mut low_rank_pairs] =
        widths.map(|width| Values::blank(x.rows(), width.div_ceil(2)));
    let round = |values: &[f32], width: usize, pairs: &mut [f32]| {
        let rows = values.chunks(width).zip(pairs.chunks_mut(width.div_ceil(2)));
        rows.for_each(|(row, pairs)| dots::round(row, pairs));
    };
    let blocks = (
        x.par_chunks(TASK_ROWS * widths[0]),
        x_pairs.par_blocks(TASK_ROWS),
        low_rank.par_blocks(TASK_ROWS),
        low_rank_pairs.par_blocks(TASK_ROWS),
    );
    blocks.into_par_iter().for_each(|(x, x_pairs, low_rank, low_rank_pairs)| {
        round(x, widths[0], x_pairs);
        Product::packed(View::new(x_pairs, widths[0].div_ceil(2)), first).write(low_rank);
        round(low_rank, widths[1], low_rank_pairs);
    });
    [x_pairs, low_rank_pairs]
}
