//! Frozen weights, laid out once in the order in which products read them.
//!
//! Decoding is bound by memory, so weights that bf16 holds exactly stay in bf16 and are widened in
//! registers. The result is that of f32 arithmetic, at half the traffic. On `cpu-bf16` the inputs
//! are rounded to bf16 too, and [`dots`] multiplies twice as fast.

use std::sync::OnceLock;

use rayon::prelude::*;

use super::dots;
use super::strip::{self, Format};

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

        let bits = |row, column| {
            if row < depth && column < columns { value(row, column).to_bits() } else { 0 }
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

    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// The shape as a product sees it: with depth pairs, two rows count as one step.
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

    pub fn value(&self, row: usize, column: usize) -> f32 {
        // The width is a power of two, and a division for each weight would be slow.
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
}

/// What `cell` holds, which `pack` makes on the first use.
pub fn get_or_pack<T>(cell: &OnceLock<T>, pack: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| {
        // Outside the lock: while a rayon thread waits it takes other work, which could be another
        // pass that needs this same lock.
        let packed = pack();
        cell.get_or_init(|| packed)
    })
}
