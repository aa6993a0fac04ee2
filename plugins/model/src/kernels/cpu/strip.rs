//! The innermost loop of every matrix product: a strip of columns, summed in registers.
//!
//! It is written once against `rten-simd`, which picks AVX-512, AVX2 or NEON at run time. Every
//! output is one chain of multiply-adds in order of depth, whatever the shape of the product. That
//! is why a token's result does not depend on the batch around it, or on the number of threads.

#![allow(unsafe_code)]
// Indexing fixed-size arrays by constant ranges is what keeps the sums in registers.
#![allow(clippy::needless_range_loop)]

use rten_simd::ops::{BitOps, IntOps, NumOps};
use rten_simd::{Isa, Simd, SimdOp};

/// How many rows are summed at once. The sums of more would not fit in the registers.
pub const TILE_ROWS: usize = 6;

/// How a row of the right-hand matrix is loaded.
const WHOLE: u8 = 0;
const RAGGED: u8 = 1;
const PAIRED: u8 = 2;
/// Whole vectors are loaded, even if only some of their columns are stored.
#[cfg(target_arch = "x86_64")]
const PADDED: u8 = 3;

/// What each 32-bit word of the right-hand matrix holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    F32,
    /// Two bf16 values, of columns `j` and `j + width / 2`.
    ColumnPairs,
    /// Two bf16 values, of rows `2k` and `2k + 1`. The left matrix is paired likewise.
    DepthPairs,
}

/// AVX2 has 16 vector registers; AVX-512 and NEON have 32.
const fn vectors(lanes: usize) -> usize {
    if lanes == 8 { 2 } else { 4 }
}

/// The number of columns in a full strip on this processor.
pub fn width() -> usize {
    struct Width;
    impl SimdOp for Width {
        type Output = usize;
        fn eval<I: Isa>(self, isa: I) -> usize {
            isa.f32().len() * vectors(isa.f32().len())
        }
    }
    Width.dispatch()
}

/// `out (+)= left · right`, for at most [`width`] columns.
#[derive(Clone, Copy)]
pub struct Strip {
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    pub left: *const f32,
    pub left_strides: [usize; 2],
    pub right: *const f32,
    pub right_stride: usize,
    pub format: Format,
    /// Memory of the same extent as `right`, to be prefetched. It is never dereferenced.
    pub upcoming: *const f32,
    pub out: *mut f32,
    pub out_stride: usize,
    pub accumulate: bool,
}

impl Strip {
    /// Multiplies in f32 arithmetic, which suits every format but [`Format::DepthPairs`].
    ///
    /// # Safety
    ///
    /// The pointers must be valid for the stated extents and strides (a row of column pairs is always
    /// a full strip's, and one of depth pairs is whole vectors), and nothing else may touch that part of `out` meanwhile.
    pub unsafe fn multiply(self) {
        debug_assert!(self.format != Format::DepthPairs);
        Checked(self).dispatch();
    }

    /// Multiplies rows of up to four whole vectors, with `mul_add` in the place of f32 arithmetic.
    ///
    /// # Safety
    ///
    /// As for [`Self::multiply`].
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    pub unsafe fn multiply_with<I: Isa>(self, isa: I, mul_add: impl MulAdd<I>) {
        match self.columns.div_ceil(isa.f32().len()) {
            1 => Checked(self).all_rows::<I, 1, PADDED>(isa, mul_add),
            2 => Checked(self).all_rows::<I, 2, PADDED>(isa, mul_add),
            3 => Checked(self).all_rows::<I, 3, PADDED>(isa, mul_add),
            _ => Checked(self).all_rows::<I, 4, PADDED>(isa, mul_add),
        }
    }
}

/// A function of `(left, right, sum)` that returns `left · right + sum`.
pub trait MulAdd<I: Isa>: Fn(I::F32, I::F32, I::F32) -> I::F32 + Copy {}

impl<I: Isa, F: Fn(I::F32, I::F32, I::F32) -> I::F32 + Copy> MulAdd<I> for F {}

/// A strip that meets the conditions of [`Strip::multiply`].
#[derive(Clone, Copy)]
struct Checked(Strip);

impl SimdOp for Checked {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(mut self, isa: I) {
        let lanes = isa.f32().len();
        let wide = vectors(lanes) == 4;
        if self.0.format == Format::ColumnPairs {
            if wide {
                self.take::<I, 4, PAIRED>(isa)
            } else {
                self.take::<I, 2, PAIRED>(isa)
            };
            return;
        }
        while self.0.columns > 0 {
            let done = match self.0.columns {
                columns if wide && columns >= 4 * lanes => self.take::<I, 4, WHOLE>(isa),
                columns if columns >= 2 * lanes => self.take::<I, 2, WHOLE>(isa),
                columns if columns > lanes => self.take::<I, 2, RAGGED>(isa),
                columns if columns == lanes => self.take::<I, 1, WHOLE>(isa),
                _ => self.take::<I, 1, RAGGED>(isa),
            };
            self.0.columns -= done;
            self.0.right = self.0.right.wrapping_add(done);
            self.0.out = self.0.out.wrapping_add(done);
        }
    }
}

impl Checked {
    /// Computes up to `VECTORS` vectors of columns, and says how many columns that was.
    #[inline(always)]
    fn take<I: Isa, const VECTORS: usize, const LOAD: u8>(self, isa: I) -> usize {
        self.all_rows::<I, VECTORS, LOAD>(
            isa,
            #[inline(always)]
            |left, right, sum| isa.f32().mul_add(left, right, sum),
        );
        self.0.columns.min(VECTORS * isa.f32().len())
    }

    #[inline(always)]
    fn all_rows<I: Isa, const VECTORS: usize, const LOAD: u8>(
        mut self,
        isa: I,
        mul_add: impl MulAdd<I>,
    ) {
        // Each tile fetches its share of the upcoming weights, so memory and arithmetic overlap.
        let mut tiles = self.0.rows.div_ceil(TILE_ROWS);
        let fetch_step = self.0.right_stride * size_of::<f32>() / tiles.max(1);
        while tiles > 0 {
            // Rows are shared evenly among the tiles. A last tile of one row would be slow, since
            // each of its multiply-adds would wait for the one before.
            let rows = self.0.rows.div_ceil(tiles);
            match rows {
                1 => self.tile::<I, 1, VECTORS, LOAD>(isa, mul_add, fetch_step),
                2 => self.tile::<I, 2, VECTORS, LOAD>(isa, mul_add, fetch_step),
                3 => self.tile::<I, 3, VECTORS, LOAD>(isa, mul_add, fetch_step),
                4 => self.tile::<I, 4, VECTORS, LOAD>(isa, mul_add, fetch_step),
                5 => self.tile::<I, 5, VECTORS, LOAD>(isa, mul_add, fetch_step),
                _ => self.tile::<I, TILE_ROWS, VECTORS, LOAD>(isa, mul_add, fetch_step),
            }
            tiles -= 1;
            self.0.rows -= rows;
            self.0.left = self.0.left.wrapping_add(rows * self.0.left_strides[0]);
            self.0.out = self.0.out.wrapping_add(rows * self.0.out_stride);
            self.0.upcoming = self.0.upcoming.wrapping_byte_add(self.0.depth * fetch_step);
        }
    }

    #[inline(always)]
    fn tile<I: Isa, const ROWS: usize, const VECTORS: usize, const LOAD: u8>(
        self,
        isa: I,
        mul_add: impl MulAdd<I>,
        fetch_step: usize,
    ) {
        let (strip, ops) = (self.0, isa.f32());
        let lanes = ops.len();
        let ragged = ops.first_n_mask(strip.columns % lanes);
        let (whole, used) = (strip.columns / lanes, strip.columns.div_ceil(lanes));
        let mut sums = [[ops.zero(); VECTORS]; ROWS];

        if strip.accumulate {
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    let at = strip.out.wrapping_add(row * strip.out_stride + vector * lanes);
                    if LOAD == WHOLE || vector < whole {
                        // SAFETY: the row is the strip's, and so are all the vector's columns.
                        sums[row][vector] = unsafe { ops.load_ptr(at) };
                    } else if vector < used {
                        // SAFETY: the mask leaves out the columns beyond the strip.
                        sums[row][vector] = unsafe { ops.load_ptr_mask(at, ragged) };
                    }
                }
            }
        }

        for step in 0..strip.depth {
            let at = strip.right.wrapping_add(step * strip.right_stride);
            // SAFETY: `step` is within the depth, and `eval` chose a load that fits the columns.
            let right = unsafe { load::<I, VECTORS, LOAD>(isa, at, ragged) };
            if LOAD != WHOLE && LOAD != RAGGED {
                ops.prefetch(strip.upcoming.wrapping_byte_add(step * fetch_step));
            }
            for row in 0..ROWS {
                let at = row * strip.left_strides[0] + step * strip.left_strides[1];
                // SAFETY: the row and the step are within the left matrix.
                let left = ops.splat(unsafe { *strip.left.add(at) });
                for vector in 0..VECTORS {
                    sums[row][vector] = mul_add(left, right[vector], sums[row][vector]);
                }
            }
        }

        for row in 0..ROWS {
            for vector in 0..VECTORS {
                let at = strip.out.wrapping_add(row * strip.out_stride + vector * lanes);
                if LOAD == WHOLE || vector < whole {
                    // SAFETY: the row is the strip's, and so are all the vector's columns.
                    unsafe { ops.store_ptr(sums[row][vector], at) };
                } else if vector < used {
                    // SAFETY: the mask leaves out the columns beyond the strip.
                    unsafe { ops.store_ptr_mask(sums[row][vector], at, ragged) };
                }
            }
        }
    }
}

/// One row of the right-hand matrix.
///
/// # Safety
///
/// `at` must be valid for `VECTORS` vectors: half as many if they are paired, and for only the
/// lanes in `ragged` of the last if it is ragged.
#[inline(always)]
unsafe fn load<I: Isa, const VECTORS: usize, const LOAD: u8>(
    isa: I,
    at: *const f32,
    ragged: I::M32,
) -> [I::F32; VECTORS] {
    let (ops, ints) = (isa.f32(), isa.i32());
    let mut row = [ops.zero(); VECTORS];
    for vector in 0..if LOAD == PAIRED { VECTORS / 2 } else { VECTORS } {
        let at = at.wrapping_add(vector * ops.len());
        row[vector] = if LOAD == RAGGED && vector + 1 == VECTORS {
            // SAFETY: the caller vouches for the masked lanes.
            unsafe { ops.load_ptr_mask(at, ragged) }
        } else {
            // SAFETY: the caller vouches for the whole vector.
            unsafe { ops.load_ptr(at) }
        };
        if LOAD == PAIRED {
            // A bf16 value is the upper half of the equal f32, so widening is a shift or a mask.
            let pair: I::I32 = row[vector].reinterpret_cast();
            row[vector] = ints.shift_left::<16>(pair).reinterpret_cast();
            row[vector + VECTORS / 2] = ints.and(pair, ints.splat(!0xffff)).reinterpret_cast();
        }
    }
    row
}

#[cfg(test)]
mod tests {
    use rten_simd::isa;

    use super::*;

    /// Multiplies the rows `[1]` to `[7]` by the row `[0, 1, 2, ..]`, in both of its layouts.
    fn check(isa: impl Isa) {
        let width = isa.f32().len() * vectors(isa.f32().len());
        let left: Vec<f32> = (1..=7).map(|row| row as f32).collect();
        let plain: Vec<f32> = (0..width).map(|column| column as f32).collect();
        let (low, high) = plain.split_at(width / 2);
        let pair = |(low, high): (&f32, &f32)| f32::from_bits(low.to_bits() >> 16 | high.to_bits());
        let pairs: Vec<f32> = low.iter().zip(high).map(pair).collect();

        for (right, format) in [(&plain, Format::F32), (&pairs, Format::ColumnPairs)] {
            for columns in 1..=width {
                let mut out = vec![0.5; left.len() * width];
                let strip = Strip {
                    rows: left.len(),
                    depth: 1,
                    columns,
                    left: left.as_ptr(),
                    left_strides: [1, 1],
                    right: right.as_ptr(),
                    right_stride: right.len(),
                    format,
                    upcoming: right.as_ptr(),
                    out: out.as_mut_ptr(),
                    out_stride: width,
                    accumulate: true,
                };
                Checked(strip).eval(isa);
                for (at, &value) in out.iter().enumerate() {
                    let (row, column) = (at / width, at % width);
                    let added = if column < columns { left[row] * plain[column] } else { 0.0 };
                    assert_eq!(value, 0.5 + added, "{columns} of {width} columns");
                }
            }
        }
    }

    /// The other tests only reach the widest instructions that the processor has.
    #[test]
    fn narrower_vectors_give_the_same_sums_and_stay_in_their_columns() {
        check(isa::GenericIsa::new());
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = isa::Avx2Isa::new() {
            check(avx2);
        }
    }
}
