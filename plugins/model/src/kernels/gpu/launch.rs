//! What all launches share: Burn's tensors as arguments, the grid, and sums over a cube.

use burn::tensor::{DType, Tensor as BurnTensor, TensorPrimitive};
use burn_cubecl::CubeRuntime;
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::matrix::Matrix;

/// The threads of a cube. Every GPU allows this many.
pub const THREADS: usize = 256;
/// WebGPU allows fewer than 65,536 cubes along an axis.
const GRID_WIDTH: usize = 32_768;

/// A tensor on the GPU, as kernels take it.
#[derive(Clone)]
pub struct Buffer<R: CubeRuntime>(pub CubeTensor<R>);

impl<R: CubeRuntime> Buffer<R> {
    /// With any strides.
    pub fn strided(matrix: Matrix<R>) -> Self {
        Self(matrix.into_primitive().tensor())
    }

    /// With the values of each row side by side. Burn may leave gaps between the rows.
    pub fn of(matrix: Matrix<R>) -> Self {
        let Self(tensor) = Self::strided(matrix);
        Self(if tensor.meta.strides()[1] == 1 { tensor } else { into_contiguous(tensor) })
    }

    pub fn list(device: &R::Device, items: impl IntoIterator<Item = usize>) -> Self {
        let items: Vec<u32> = items.into_iter().map(|item| item as u32).collect();
        Self::upload(device, u32::as_bytes(&items), DType::U32)
    }

    pub fn floats(device: &R::Device, values: impl IntoIterator<Item = f32>) -> Self {
        Self::upload(device, f32::as_bytes(&Vec::from_iter(values)), DType::F32)
    }

    fn upload(device: &R::Device, bytes: &[u8], dtype: DType) -> Self {
        let (client, shape) = (R::client(device), [bytes.len() / dtype.size()]);
        let handle = client.create_from_slice(bytes);
        Self(CubeTensor::new_contiguous(client, device.clone(), shape.into(), handle, dtype))
    }

    /// An unwritten f32 matrix on the same device.
    pub fn blank(&self, rows: usize, width: usize) -> Self {
        self.blank_of(DType::F32, rows, width)
    }

    pub fn blank_of(&self, dtype: DType, rows: usize, width: usize) -> Self {
        let (client, device) = (self.0.client.clone(), self.0.device.clone());
        let handle = client.empty(rows * width * dtype.size());
        Self(CubeTensor::new_contiguous(client, device, [rows, width].into(), handle, dtype))
    }

    pub fn dims(&self) -> [usize; 2] {
        self.0.meta.shape().dims()
    }

    pub fn client(&self) -> &ComputeClient<R> {
        &self.0.client
    }

    pub fn device(&self) -> &R::Device {
        &self.0.device
    }

    pub fn arg(&self) -> TensorArg<R> {
        self.0.clone().into_tensor_arg()
    }

    pub fn into_matrix(self) -> Matrix<R> {
        BurnTensor::from_primitive(TensorPrimitive::Float(self.0))
    }
}

pub fn threads() -> CubeDim {
    CubeDim::new_1d(THREADS as u32)
}

/// At least `count` cubes. There may be more, so a kernel must check its index.
pub fn cubes(count: usize) -> CubeCount {
    CubeCount::Static(count.min(GRID_WIDTH) as u32, count.div_ceil(GRID_WIDTH) as u32, 1)
}

/// At least a thread for each of `count` elements.
pub fn elements(count: usize) -> CubeCount {
    cubes(count.div_ceil(THREADS))
}

/// The element of this thread, in a grid that [`elements`] made.
#[cube]
pub fn element() -> usize {
    CUBE_POS * THREADS + UNIT_POS as usize
}

/// The sum, or with `largest` the maximum, of the values of all of a cube's `count` threads.
#[cube]
pub fn combine(value: f32, #[comptime] count: usize, #[comptime] largest: bool) -> f32 {
    let mut shared = SharedMemory::<f32>::new(count);
    let thread = UNIT_POS as usize;
    shared[thread] = value;
    sync_cube();
    #[unroll]
    for level in 0..comptime![count.ilog2() as usize] {
        let half = comptime![count >> (level + 1)];
        if thread < half {
            let (own, other) = (shared[thread], shared[thread + half]);
            shared[thread] = if largest { f32::max(own, other) } else { own + other };
        }
        sync_cube();
    }
    let result = shared[0];
    // The compiler may hand this memory to the next call.
    sync_cube();
    result
}
