//! Burn's tensors, in the form that kernels take: row after row, with no gaps.

use burn::tensor::{Bytes, DType, Tensor as BurnTensor, TensorPrimitive};
use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::launch::{SIDE, element, elements, threads};
use super::matrix::Matrix;

#[derive(Clone)]
pub struct Buffer<R: CubeRuntime>(pub CubeTensor<R>);

/// A factor of a product, which is read in the order in which it is stored.
pub struct Operand<R: CubeRuntime> {
    pub stored: Buffer<R>,
    pub is_transposed: bool,
}

impl<R: CubeRuntime> Buffer<R> {
    /// In its own type.
    pub fn of(matrix: Matrix<R>) -> Self {
        let dtype = matrix.dtype();
        Self::in_type(matrix, dtype)
    }

    pub fn in_type(matrix: Matrix<R>, dtype: DType) -> Self {
        let given = Self(matrix.into_primitive().tensor());
        let ([rows, width], [down, across]) = (given.dims(), given.strides());
        let is_dense = (rows == 1 || down == width) && (width == 1 || across == 1);
        if is_dense && given.dtype() == dtype { given } else { given.copy(dtype) }
    }

    /// The same, but shared with nothing, so that a kernel may write to it.
    pub fn writable(matrix: Matrix<R>) -> Self {
        let buffer = Self::of(matrix);
        if buffer.0.can_mut() { buffer } else { buffer.copy(buffer.dtype()) }
    }

    /// The same, or a copy, from which tensor cores can read a whole block at any row.
    pub fn with_spare_rows(self) -> Self {
        let [rows, width] = self.dims();
        let needed = room(self.dtype(), rows, width) as u64;
        if self.0.handle.size_in_used() >= needed { self } else { self.copy(self.dtype()) }
    }

    fn copy(&self, dtype: DType) -> Self {
        let ([rows, width], [down, across]) = (self.dims(), self.strides());
        let (out, types) = (self.blank(dtype, rows, width), [self.dtype().into(), dtype.into()]);
        let (grid, from) = (elements(rows * width), self.0.clone().into_tensor_arg());
        convert::launch(
            self.client(),
            grid,
            threads(),
            from,
            width,
            down,
            across,
            out.arg(),
            types,
        );
        out
    }

    pub fn list(device: &R::Device, items: impl IntoIterator<Item = usize>) -> Self {
        let items: Vec<u32> = items.into_iter().map(|item| item as u32).collect();
        Self::upload(device, u32::as_bytes(&items), DType::U32)
    }

    pub fn floats(device: &R::Device, values: impl IntoIterator<Item = f32>) -> Self {
        Self::upload(device, f32::as_bytes(&Vec::from_iter(values)), DType::F32)
    }

    fn upload(device: &R::Device, bytes: &[u8], dtype: DType) -> Self {
        let (client, shape) = (R::client(device), [1, bytes.len() / dtype.size()]);
        let handle = client.create_from_slice(bytes);
        Self(CubeTensor::new_contiguous(client, device.clone(), shape.into(), handle, dtype))
    }

    pub fn from_bf16(device: &R::Device, mut bytes: Vec<u8>, [rows, width]: [usize; 2]) -> Self {
        let (client, dtype) = (R::client(device), DType::BF16);
        bytes.resize(room(dtype, rows, width), 0);
        let handle = client.create(Bytes::from_bytes_vec(bytes));
        Self(CubeTensor::new_contiguous(
            client,
            device.clone(),
            [rows, width].into(),
            handle,
            dtype,
        ))
    }

    /// An unwritten matrix on the same device.
    pub fn blank(&self, dtype: DType, rows: usize, width: usize) -> Self {
        Self::unwritten(self.0.client.clone(), self.0.device.clone(), dtype, [rows, width])
    }

    pub fn unwritten(
        client: ComputeClient<R>,
        device: R::Device,
        dtype: DType,
        [rows, width]: [usize; 2],
    ) -> Self {
        let handle = client.empty(room(dtype, rows, width));
        Self(CubeTensor::new_contiguous(client, device, [rows, width].into(), handle, dtype))
    }

    pub fn dims(&self) -> [usize; 2] {
        self.0.meta.shape().dims()
    }

    fn strides(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.0.meta.strides()[axis])
    }

    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// How many values a thread reads at once, from runs of `length`.
    pub fn vector_size(&self, length: usize) -> usize {
        (1 << length.trailing_zeros()).min(16 / self.dtype().size())
    }

    pub fn client(&self) -> &ComputeClient<R> {
        &self.0.client
    }

    pub fn device(&self) -> &R::Device {
        &self.0.device
    }

    pub fn arg(&self) -> ArrayArg<R> {
        self.0.clone().into_array_arg()
    }

    pub fn into_matrix(self) -> Matrix<R> {
        BurnTensor::from_primitive(TensorPrimitive::Float(self.0))
    }
}

/// The bytes of a matrix. Tensor cores read bf16 in whole blocks, whose rows past the end are then
/// ignored.
fn room(dtype: DType, rows: usize, width: usize) -> usize {
    let spare = if dtype == DType::BF16 { SIDE - 1 } else { 0 };
    (rows + spare) * width * dtype.size()
}

impl<R: CubeRuntime> Operand<R> {
    pub fn new(matrix: Matrix<R>, dtype: DType) -> Self {
        let [down, across] = Buffer(matrix.clone().into_primitive().tensor()).strides();
        let is_transposed = down < across;
        let stored = if is_transposed { matrix.transpose() } else { matrix };
        Self { stored: Buffer::in_type(stored, dtype), is_transposed }
    }

    /// The rows and columns, as a product sees them.
    pub fn dims(&self) -> [usize; 2] {
        let [rows, width] = self.stored.dims();
        if self.is_transposed { [width, rows] } else { [rows, width] }
    }

    pub fn into_matrix(self) -> Matrix<R> {
        let stored = self.stored.into_matrix();
        if self.is_transposed { stored.transpose() } else { stored }
    }
}

#[cube(launch)]
fn convert<I: Float, O: Float>(
    from: &Tensor<I>,
    width: usize,
    down: usize,
    across: usize,
    out: &mut Array<O>,
    #[define(I, O)] _types: [StorageType; 2],
) {
    let index = element();
    if index < out.len() {
        out[index] = O::cast_from(from[index / width * down + index % width * across]);
    }
}
