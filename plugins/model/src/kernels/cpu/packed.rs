//! Frozen weights, laid out once in the order in which products read them.
//!
//! Decoding is bound by memory, so weights that bf16 holds exactly stay in bf16 and are widened in
//! registers. The result is that of f32 arithmetic, at half the traffic.

use std::sync::OnceLock;

use burn_flex::{Flex, FlexDevice};
use rayon::prelude::*;

use super::product::Product;
use super::{Matrix, Values, strip};
use crate::kernels::Weight;

const CACHE_LINE: usize = 64;

/// A `[depth, columns]` matrix as strips of columns, each strip in one run of memory.
pub struct Packed {
    storage: Vec<f32>,
    /// Where the first cache line of `storage` starts.
    start: usize,
    shape: [usize; 2],
    width: usize,
    paired: bool,
}

impl Packed {
    /// Packs `value(row, column)`. If `paired`, only the upper 16 bits of each value are kept.
    pub fn new(
        shape: [usize; 2],
        paired: bool,
        value: impl Fn(usize, usize) -> f32 + Sync,
    ) -> Self {
        let [depth, columns] = shape;
        let width = strip::width();
        let words = if paired { width / 2 } else { width };
        let length = columns.div_ceil(width) * depth * words;
        let mut storage = vec![0.0; length + CACHE_LINE];
        let start = storage.as_ptr().align_offset(CACHE_LINE).min(CACHE_LINE);

        let bits = |row, column| if column < columns { value(row, column).to_bits() } else { 0 };
        let strips = storage[start..][..length].par_chunks_mut(depth * words);
        strips.enumerate().for_each(|(index, strip)| {
            for (row, line) in strip.chunks_mut(words).enumerate() {
                for (column, word) in (index * width..).zip(line) {
                    *word = f32::from_bits(match paired {
                        true => bits(row, column) >> 16 | bits(row, column + words) & !0xffff,
                        false => bits(row, column),
                    });
                }
            }
        });
        Self { storage, start, shape, width, paired }
    }

    pub fn words(&self) -> &[f32] {
        &self.storage[self.start..]
    }

    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    pub fn is_paired(&self) -> bool {
        self.paired
    }

    /// The words from one strip to the next, and from one row to the next.
    pub fn strides(&self) -> [usize; 2] {
        let words = if self.paired { self.width / 2 } else { self.width };
        [self.shape[0] * words, words]
    }

    fn value(&self, row: usize, column: usize) -> f32 {
        // The width is a power of two, and a division for each weight would be felt.
        let (strip, place) = (column >> self.width.trailing_zeros(), column & (self.width - 1));
        let [strip_words, words] = self.strides();
        let word = self.words()[strip * strip_words + row * words + (place & (words - 1))];
        match self.paired {
            true if place < words => f32::from_bits(word.to_bits() << 16),
            true => f32::from_bits(word.to_bits() & !0xffff),
            false => word,
        }
    }

    fn multiply(&self, x: Matrix) -> Matrix {
        let x = Values::of(x);
        let mut out = Values::blank(x.rows(), self.shape[1]);
        Product::packed(x.view(), self).write_parallel(&mut out);
        out.into()
    }
}

pub struct PackedWeight {
    forward: Packed,
    /// The transpose, which only training pays for.
    backward: OnceLock<Packed>,
}

impl Weight<Flex> for PackedWeight {
    fn new(values: Vec<f32>, [outputs, inputs]: [usize; 2], _: &FlexDevice) -> Self {
        let paired = values.iter().fold(0, |bits, value| bits | value.to_bits()) & 0xffff == 0;
        let value = |input, output| values[output * inputs + input];
        Self { forward: Packed::new([inputs, outputs], paired, value), backward: OnceLock::new() }
    }

    fn forward(&self, x: Matrix) -> Matrix {
        self.forward.multiply(x)
    }

    fn backward(&self, gradient: Matrix) -> Matrix {
        if let Some(transpose) = self.backward.get() {
            return transpose.multiply(gradient);
        }
        // Packed outside the lock: while a rayon thread waits it takes other work, which could
        // be another pass that needs this same lock.
        let Packed { shape: [inputs, outputs], paired, .. } = self.forward;
        let value = |output, input| self.forward.value(input, output);
        let transpose = Packed::new([outputs, inputs], paired, value);
        self.backward.get_or_init(|| transpose).multiply(gradient)
    }

    fn rows(&self, rows: &[usize]) -> Matrix {
        let mut out = Values::blank(rows.len(), self.forward.shape[0]);
        out.each_row().zip(rows).for_each(|((_, values), &row)| {
            for (input, value) in values.iter_mut().enumerate() {
                *value = self.forward.value(input, row);
            }
        });
        out.into()
    }
}
