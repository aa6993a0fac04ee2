//! Matrix products: checks the shapes, cuts the work into blocks that fit the caches, and spreads
//! them over the cores.

#![allow(unsafe_code)]

use std::ops::Range;

use rayon::prelude::*;

use super::dots;
use super::packed::Packed;
use super::strip::{self, Format, Strip, TILE_ROWS};

/// A block of the left matrix this tall and deep stays in the second-level cache.
const BLOCK_ROWS: usize = 16 * TILE_ROWS;
const BLOCK_DEPTH: usize = 1536;
/// The rows of a wide unpacked matrix lie far apart, and few can be streamed at once.
const SCATTERED_DEPTH: usize = 32;
const SCATTERED_STRIDE: usize = 128;
/// Fewer multiply-adds than this are not worth another thread's time.
const TASK_WORK: usize = 1 << 18;

/// A borrowed matrix, whose strides are known to stay within its values.
#[derive(Clone, Copy)]
pub struct View<'a> {
    values: &'a [f32],
    shape: [usize; 2],
    strides: [usize; 2],
}

impl<'a> View<'a> {
    pub fn strided(values: &'a [f32], shape: [usize; 2], strides: [usize; 2]) -> Self {
        assert!(shape[0] > 0 && shape[1] > 0);
        assert!((shape[0] - 1) * strides[0] + (shape[1] - 1) * strides[1] < values.len());
        Self { values, shape, strides }
    }

    /// All of `values`, in rows of `width`.
    pub fn new(values: &'a [f32], width: usize) -> Self {
        Self::strided(values, [values.len() / width, width], [width, 1])
    }

    pub fn transposed(self) -> Self {
        let ([rows, columns], [down, across]) = (self.shape, self.strides);
        Self { shape: [columns, rows], strides: [across, down], ..self }
    }
}

/// The right-hand side of a product, as strips of columns.
struct Strips<'a> {
    words: &'a [f32],
    shape: [usize; 2],
    /// From one strip to the next, and from one row to the next.
    strides: [usize; 2],
    format: Format,
}

/// `left · right`, ready to be written to a matrix whose rows lie end to end.
pub struct Product<'a> {
    left: View<'a>,
    right: Strips<'a>,
    width: usize,
    block_depth: usize,
    accumulate: bool,
    /// Another product, which is added to each strip while that is still in the cache.
    addend: Option<&'a Product<'a>>,
}

/// The output, of which each task writes a different block.
struct Shared {
    start: *mut f32,
    stride: usize,
}

// SAFETY: tasks write disjoint blocks, and the slice behind the pointer outlives them all.
unsafe impl Sync for Shared {}

impl<'a> Product<'a> {
    pub fn new(left: View<'a>, right: View<'a>) -> Self {
        assert!(right.strides[1] == 1 || right.shape[1] == 1);
        let width = strip::width();
        let block_depth =
            if right.strides[0] > SCATTERED_STRIDE { SCATTERED_DEPTH } else { BLOCK_DEPTH };
        let strides = [width, right.strides[0]];
        let right =
            Strips { words: right.values, shape: right.shape, strides, format: Format::F32 };
        Self { left, right, width, block_depth, accumulate: false, addend: None }
    }

    /// The same, where each word of both sides holds two bf16 values of neighbouring depths. Whole
    /// vectors of `right` are loaded, so its values must go on past its last column.
    pub fn paired(left: View<'a>, right: View<'a>) -> Self {
        let mut product = Self::new(left, right);
        let [depth, columns] = right.shape;
        let end = (depth - 1) * right.strides[0] + columns.next_multiple_of(dots::LANES);
        assert!(dots::available() && end <= right.values.len());
        product.right.format = Format::DepthPairs;
        product
    }

    pub fn packed(left: View<'a>, right: &'a Packed) -> Self {
        let (shape, format) = (right.shape_in_steps(), right.format());
        let right = Strips { words: right.words(), shape, strides: right.strides(), format };
        Self {
            left,
            right,
            width: strip::width(),
            block_depth: BLOCK_DEPTH,
            accumulate: false,
            addend: None,
        }
    }

    /// Adds to the output instead of replacing it.
    pub fn accumulating(self) -> Self {
        Self { accumulate: true, ..self }
    }

    /// Adds `addend`, which must be shallow, in the same pass over the output.
    pub fn plus(self, addend: &'a Self) -> Self {
        assert!(addend.left.shape[0] == self.left.shape[0]);
        assert!(addend.right.shape == [addend.left.shape[1], self.right.shape[1]]);
        Self { addend: Some(addend), ..self }
    }

    /// Computes on this thread.
    pub fn write(&self, out: &mut [f32]) {
        self.write_strided(out, self.right.shape[1]);
    }

    /// The same, into rows that start `stride` values apart.
    pub fn write_strided(&self, out: &mut [f32], stride: usize) {
        let (rows, strips) = self.check(out, stride);
        // SAFETY: the shapes were checked, and the one block has the output to itself.
        unsafe { self.block(0..rows, 0..strips, &Shared { start: out.as_mut_ptr(), stride }) };
    }

    /// Computes on several threads, if the product is large enough.
    pub fn write_parallel(&self, out: &mut [f32]) {
        let stride = self.right.shape[1];
        let (rows, strips) = self.check(out, stride);
        // A product of few rows takes as long as fetching its weights does.
        let work = rows.max(TILE_ROWS) * self.right.shape[0] * self.right.shape[1];
        let wanted = (work / TASK_WORK).clamp(1, 2 * rayon::current_num_threads());
        let tiles = rows.div_ceil(TILE_ROWS);
        let down = rows.div_ceil(BLOCK_ROWS).max(wanted.div_ceil(strips)).min(tiles);
        // The same number of blocks for every thread, where the strips allow it.
        let across = (1..strips).find(|n| (n * down).is_multiple_of(wanted)).unwrap_or(strips);

        let out = Shared { start: out.as_mut_ptr(), stride };
        (0..down * across).into_par_iter().with_max_len(1).for_each(|task| {
            let tiles = share(tiles, down, task / across);
            let rows = tiles.start * TILE_ROWS..rows.min(tiles.end * TILE_ROWS);
            // SAFETY: the shapes were checked, and no two tasks have the same rows and strips.
            unsafe { self.block(rows, share(strips, across, task % across), &out) };
        });
    }

    /// The numbers of rows and strips, once all shapes are known to agree.
    fn check(&self, out: &[f32], stride: usize) -> (usize, usize) {
        let ([rows, depth], [right_depth, columns]) = (self.left.shape, self.right.shape);
        assert!(depth == right_depth && columns <= stride);
        assert!((rows - 1) * stride + columns <= out.len());
        (rows, columns.div_ceil(self.width))
    }

    /// # Safety
    ///
    /// `out` and the ranges must agree with [`Self::check`], and nothing else may touch this block.
    unsafe fn block(&self, rows: Range<usize>, strips: Range<usize>, out: &Shared) {
        let depth = self.right.shape[0];
        for start in (0..depth).step_by(self.block_depth) {
            let depths = start..depth.min(start + self.block_depth);
            let addend = self.addend.filter(|_| depths.end == depth);
            for index in strips.clone() {
                // SAFETY: the caller lends this block, and `plus` checked the addend's shapes.
                unsafe {
                    self.strip(&rows, depths.clone(), index, self.accumulate || start > 0, out);
                    if let Some(addend) = addend {
                        addend.strip(&rows, 0..addend.right.shape[0], index, true, out);
                    }
                }
            }
        }
    }

    /// # Safety
    ///
    /// As for [`Self::block`], for the strip `index`.
    unsafe fn strip(
        &self,
        rows: &Range<usize>,
        depths: Range<usize>,
        index: usize,
        accumulate: bool,
        out: &Shared,
    ) {
        let Self { left, right, width, .. } = self;
        let left_at = rows.start * left.strides[0] + depths.start * left.strides[1];
        let words =
            right.words[index * right.strides[0] + depths.start * right.strides[1]..].as_ptr();
        let strip = Strip {
            rows: rows.len(),
            depth: depths.len(),
            columns: (right.shape[1] - index * width).min(*width),
            left: left.values[left_at..].as_ptr(),
            left_strides: left.strides,
            right: words,
            right_stride: right.strides[1],
            format: right.format,
            upcoming: words.wrapping_add(right.strides[0]),
            out: out.start.wrapping_add(rows.start * out.stride + index * width),
            out_stride: out.stride,
            accumulate,
        };
        // SAFETY: `View` and `Packed` hold their whole extents, of which this is a part. The caller
        // lends this block of the output, and `Packed` or `paired` checked the format.
        unsafe {
            match right.format {
                Format::DepthPairs => dots::multiply(strip),
                Format::F32 | Format::ColumnPairs => strip.multiply(),
            }
        }
    }
}

/// The `index`th of `parts` nearly equal shares of `0..total`.
pub fn share(total: usize, parts: usize, index: usize) -> Range<usize> {
    total * index / parts..total * (index + 1) / parts
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Small whole numbers, whose sums are exact in any order and which bf16 holds exactly.
    fn numbers(count: usize, salt: usize) -> Vec<f32> {
        (0..count).map(|index| ((index * index + salt) % 13) as f32 - 6.0).collect()
    }

    #[test]
    fn every_ragged_shape_gives_the_schoolbook_product() {
        let shapes = (1..=14).flat_map(|rows| (1..=70).map(move |columns| (rows, 5, columns)));
        for (rows, depth, columns) in shapes.chain([(101, BLOCK_DEPTH + 3, 131)]) {
            let (left, right) = (numbers(rows * depth, 1), numbers(depth * columns, 2));
            let cell = |at: usize| -> f32 {
                let (row, column) = (at / columns, at % columns);
                (0..depth).map(|k| left[k * rows + row] * right[k * columns + column]).sum()
            };
            let once: Vec<f32> = (0..rows * columns).map(cell).collect();
            let twice: Vec<f32> = once.iter().map(|value| 2.0 * value).collect();

            let left = View::new(&left, rows).transposed();
            let pack =
                |format| Packed::new([depth, columns], format, |k, j| right[k * columns + j]);
            let (narrow, wide) = (pack(Format::ColumnPairs), pack(Format::F32));
            let plain = Product::new(left, View::new(&right, columns));
            for product in [plain, Product::packed(left, &narrow), Product::packed(left, &wide)] {
                let mut out = vec![f32::NAN; rows * columns];
                product.write_parallel(&mut out);
                assert_eq!(out, once, "{rows} × {depth} × {columns}");
                product.accumulating().write(&mut out);
                assert_eq!(out, twice, "{rows} × {depth} × {columns}");
            }
        }
    }
}
