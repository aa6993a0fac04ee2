//! Frozen weights, laid out once in the order in which products read them.
//!
//! Decoding is bound by memory, so weights that bf16 holds exactly stay in bf16 and are widened in
//! registers. The result is that of f32 arithmetic, at half the traffic. Or, where that is asked for,
//! the other side is rounded to bf16 too, and [`dots`] multiplies twice as fast.

use std::sync::OnceLock;

use burn_flex::{Flex, FlexDevice};
use rayon::prelude::*;

use super::product::Product;
use super::strip::{self, Format};
use super::{Matrix, Values, dots};
use crate::kernels::Weight;

const CACHE_LINE: usize = 64;

/// A `[depth, columns]` matrix as strips of columns, each strip in one run of memory.
pub struct Packed {
    storage: Vec<f32>,
    /// Where the first cache line of `storage` starts.
    start: usize,
    shape: [usize; 2],
    width: usize,
    format: Format,
}

impl Packed {
    /// Packs `value(row, column)`. Pairs keep only the upper 16 bits of each value.
    pub fn new(
        shape: [usize; 2],
        format: Format,
        value: impl Fn(usize, usize) -> f32 + Sync,
    ) -> Self {
        assert!(format != Format::DepthPairs || dots::available());
        let ([depth, columns], width) = (shape, strip::width());
        let blank = Self { storage: Vec::new(), start: 0, shape, width, format };
        let [strip_words, words] = blank.strides();
        let length = columns.div_ceil(width) * strip_words;
        let mut storage = vec![0.0; length + CACHE_LINE];
        let start = storage.as_ptr().align_offset(CACHE_LINE).min(CACHE_LINE);

        let bits = |row, column| match row < depth && column < columns {
            true => value(row, column).to_bits(),
            false => 0,
        };
        let pair = |low: u32, high: u32| low >> 16 | high & !0xffff;
        let strips = storage[start..][..length].par_chunks_mut(strip_words);
        strips.enumerate().for_each(|(index, strip)| {
            for (row, line) in strip.chunks_mut(words).enumerate() {
                for (column, word) in (index * width..).zip(line) {
                    *word = f32::from_bits(match format {
                        Format::F32 => bits(row, column),
                        Format::ColumnPairs => pair(bits(row, column), bits(row, column + words)),
                        Format::DepthPairs => {
                            pair(bits(2 * row, column), bits(2 * row + 1, column))
                        }
                    });
                }
            }
        });
        Self { storage, start, ..blank }
    }

    pub fn words(&self) -> &[f32] {
        &self.storage[self.start..]
    }

    /// The steps that a product takes through the depth, and the columns.
    pub fn shape_in_steps(&self) -> [usize; 2] {
        let [depth, columns] = self.shape;
        [if self.format == Format::DepthPairs { depth.div_ceil(2) } else { depth }, columns]
    }

    pub fn format(&self) -> Format {
        self.format
    }

    /// The words from one strip to the next, and from one step to the next.
    pub fn strides(&self) -> [usize; 2] {
        let words = if self.format == Format::ColumnPairs { self.width / 2 } else { self.width };
        [self.shape_in_steps()[0] * words, words]
    }

    fn value(&self, row: usize, column: usize) -> f32 {
        // The width is a power of two, and a division for each weight would be felt.
        let (strip, place) = (column >> self.width.trailing_zeros(), column & (self.width - 1));
        let [strip_words, words] = self.strides();
        let word = |step| self.words()[strip * strip_words + step * words + (place & (words - 1))];
        let half = |word: f32, is_low| {
            f32::from_bits(if is_low { word.to_bits() << 16 } else { word.to_bits() & !0xffff })
        };
        match self.format {
            Format::F32 => word(row),
            Format::ColumnPairs => half(word(row), place < words),
            Format::DepthPairs => half(word(row / 2), row.is_multiple_of(2)),
        }
    }

    fn multiply(&self, x: Matrix) -> Matrix {
        let mut x = Values::of(x);
        if self.format == Format::DepthPairs {
            let mut pairs = Values::blank(x.rows(), x.width().div_ceil(2));
            #[allow(unsafe_code)]
            // SAFETY: `new` takes this format only where the instructions are available.
            pairs.each_row().for_each(|(row, pairs)| unsafe { dots::round(x.row(row), pairs) });
            x = pairs;
        }
        let mut out = Values::blank(x.rows(), self.shape[1]);
        Product::packed(x.view(), self).write_parallel(&mut out);
        out.into()
    }
}

/// If it `ROUNDS`, and is exact in bf16 itself, it rounds what it multiplies to bf16.
pub struct PackedWeight<const ROUNDS: bool> {
    forward: Packed,
    /// The transpose, which only training pays for.
    backward: OnceLock<Packed>,
}

impl<const ROUNDS: bool> Weight<Flex> for PackedWeight<ROUNDS> {
    fn new(values: Vec<f32>, [outputs, inputs]: [usize; 2], _: &FlexDevice) -> Self {
        let format = match values.iter().fold(0, |bits, value| bits | value.to_bits()) & 0xffff {
            0 if ROUNDS => Format::DepthPairs,
            0 => Format::ColumnPairs,
            _ => Format::F32,
        };
        let value = |input, output| values[output * inputs + input];
        Self { forward: Packed::new([inputs, outputs], format, value), backward: OnceLock::new() }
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
        let Packed { shape: [inputs, outputs], format, .. } = self.forward;
        let value = |output, input| self.forward.value(input, output);
        let transpose = Packed::new([outputs, inputs], format, value);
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

#[cfg(test)]
mod tests {
    use half::bf16;

    use super::*;
    use crate::kernels::{download, upload};

    #[test]
    fn a_rounding_weight_multiplies_as_the_exact_one_does_the_rounded_input() {
        if !dots::available() {
            return eprintln!("skipped: this processor has no bf16 instructions");
        }
        // Too many bits for bf16, and too few for the order of a sum to matter.
        let inputs = |count| Vec::from_iter((0..count).map(|it| (it * it % 1021) as f32 - 510.0));
        let rounded = |value| bf16::from_f32(value).to_f32();
        for (rows, shape) in [(1, [1, 1]), (7, [70, 33]), (13, [64, 16]), (100, [131, 3075])] {
            let weights = Vec::from_iter((0..shape[0] * shape[1]).map(|it| (it % 7) as f32 - 3.0));
            let exact = PackedWeight::<false>::new(weights.clone(), shape, &FlexDevice);
            let rounding = PackedWeight::<true>::new(weights, shape, &FlexDevice);
            let [(gradient, rounded_gradient), (x, rounded_x)] = shape.map(|width| {
                let matrix = |values| upload(values, [rows, width], &FlexDevice);
                let values = inputs(rows * width);
                (matrix(values.clone()), matrix(values.into_iter().map(rounded).collect()))
            });
            assert_eq!(download(rounding.forward(x)), download(exact.forward(rounded_x)));
            assert_eq!(
                download(rounding.backward(gradient)),
                download(exact.backward(rounded_gradient))
            );
            let last = [shape[0] - 1];
            assert_eq!(download(rounding.rows(&last)), download(exact.rows(&last)));
        }
    }
}
