//! The bridge between Burn's tensors and the slices that the kernels work on.

use std::ops::{Deref, DerefMut};

use burn::tensor::{DType, Shape, Tensor, TensorPrimitive};
use burn_flex::{Flex, FlexTensor, Layout};
use rayon::prelude::*;

use super::pool;
use super::product::View;

pub type Matrix = Tensor<Flex, 2>;

/// Rows are handed to a thread in runs of at least this many values.
const TASK_VALUES: usize = 1 << 13;

/// A matrix as a slice of rows laid end to end. Writing to it copies it only if it is shared.
pub struct Values {
    tensor: FlexTensor,
    shape: [usize; 2],
}

impl Values {
    pub fn of(matrix: Matrix) -> Self {
        Self { shape: matrix.dims(), tensor: matrix.into_primitive().tensor().to_contiguous() }
    }

    /// A matrix of arbitrary values, every one of which the caller will overwrite.
    pub fn blank(rows: usize, width: usize) -> Self {
        let layout = Layout::contiguous(Shape::new([rows, width]));
        let tensor = FlexTensor::new(pool::floats(rows * width), layout, DType::F32);
        Self { tensor, shape: [rows, width] }
    }

    pub fn rows(&self) -> usize {
        self.shape[0]
    }

    pub fn width(&self) -> usize {
        self.shape[1]
    }

    pub fn row(&self, row: usize) -> &[f32] {
        &self[row * self.width()..][..self.width()]
    }

    pub fn view(&self) -> View<'_> {
        View::new(self, self.width())
    }

    /// Blocks of so many `rows`.
    pub fn par_blocks(&mut self, rows: usize) -> rayon::slice::ChunksMut<'_, f32> {
        let width = self.width();
        self.par_chunks_mut(rows * width)
    }

    pub fn each_row(&mut self) -> impl IndexedParallelIterator<Item = (usize, &mut [f32])> {
        let width = self.width();
        self.par_chunks_mut(width).enumerate().with_min_len(TASK_VALUES.div_ceil(width))
    }
}

impl Deref for Values {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        self.tensor.storage()
    }
}

impl DerefMut for Values {
    fn deref_mut(&mut self) -> &mut [f32] {
        self.tensor.storage_mut()
    }
}

impl From<Values> for Matrix {
    fn from(values: Values) -> Self {
        Self::from_primitive(TensorPrimitive::Float(values.tensor))
    }
}
