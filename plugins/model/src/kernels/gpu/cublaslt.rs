//! Products by NVIDIA's cuBLASLt, which unlike cubek uses the newest tensor cores' own instructions.
//!
//! CubeCL keeps its stream to itself, so each product waits for that stream, runs on another, and
//! is waited for in turn.

#![allow(unsafe_code)]

use std::any::Any;
use std::cell::LazyCell;
use std::error::Error;
use std::ffi::c_void;
use std::ptr;

use burn::tensor::DType;
use burn_cubecl::CubeRuntime;
use cubecl::cuda::CudaRuntime;
use cubecl::future::block_on;
use cudarc::cublaslt::result::{self, CublasError};
use cudarc::cublaslt::sys::{self, cublasLtMatmulDescAttributes_t as Attribute};
use cudarc::driver;

use super::buffer::{Buffer, Operand};

/// What NVIDIA recommends for Hopper.
const WORKSPACE_BYTES: usize = 32 << 20;

thread_local! {
    /// Each GPU has one thread in CubeCL, and so one handle here.
    static HANDLE: LazyCell<Result<sys::cublasLtHandle_t, CublasError>> =
        LazyCell::new(result::create_handle);
}

/// Writes `left · right` to `out`, and says so. It does nothing unless the runtime is CUDA's.
pub fn multiply<R: CubeRuntime>(left: &Operand<R>, right: &Operand<R>, out: &Buffer<R>) -> bool {
    let parts = (same(left), same(right), same(out));
    let (Some(left), Some(right), Some(out)): (_, _, Option<&Buffer<CudaRuntime>>) = parts else {
        return false;
    };
    // On the device's thread, where its context is current.
    let run =
        || on_device_thread(left, right, out).unwrap_or_else(|error| panic!("cuBLASLt: {error}"));
    out.client().exclusive(run).unwrap_or_else(|error| panic!("{error}"));
    true
}

fn same<T: Any>(value: &dyn Any) -> Option<&T> {
    value.downcast_ref()
}

fn on_device_thread(
    left: &Operand<CudaRuntime>,
    right: &Operand<CudaRuntime>,
    out: &Buffer<CudaRuntime>,
) -> Result<(), Box<dyn Error>> {
    let client = out.client();
    let workspace = out.blank(DType::U8, 1, WORKSPACE_BYTES);
    let address = |buffer: &Buffer<CudaRuntime>| {
        client.get_resource(buffer.0.handle.clone()).map(|own| own.resource().ptr as *mut c_void)
    };
    // cuBLASLt stores by columns, so it sees every matrix transposed, and computes `rightᵀ · leftᵀ`.
    let (a, b, c) = (Layout::of(&right.stored)?, Layout::of(&left.stored)?, Layout::of(out)?);
    let product = Description::new([right.is_transposed, left.is_transposed])?;
    let (one, zero) = (1.0f32, 0.0f32);
    block_on(client.sync())?;
    // SAFETY: each layout is its buffer's own. The buffers live until the stream has been waited
    // for, and nothing else runs on the device meanwhile.
    unsafe {
        result::matmul(
            HANDLE.with(|handle| **handle)?,
            product.0,
            (&raw const one).cast(),
            (&raw const zero).cast(),
            address(&right.stored)?,
            a.0,
            address(&left.stored)?,
            b.0,
            address(out)?,
            c.0,
            address(out)?,
            c.0,
            ptr::null(),
            address(&workspace)?,
            WORKSPACE_BYTES,
            ptr::null_mut(),
        )?;
        Ok(driver::result::stream::synchronize(ptr::null_mut())?)
    }
}

struct Layout(sys::cublasLtMatrixLayout_t);

impl Layout {
    fn of(buffer: &Buffer<CudaRuntime>) -> Result<Self, CublasError> {
        let dtype = match buffer.dtype() {
            DType::BF16 => sys::cudaDataType::CUDA_R_16BF,
            _ => sys::cudaDataType::CUDA_R_32F,
        };
        let [rows, width] = buffer.dims();
        result::create_matrix_layout(dtype, width as u64, rows as u64, width as i64).map(Self)
    }
}

impl Drop for Layout {
    fn drop(&mut self) {
        // SAFETY: it was made in `of`, and is destroyed only here.
        _ = unsafe { result::destroy_matrix_layout(self.0) };
    }
}

struct Description(sys::cublasLtMatmulDesc_t);

impl Description {
    fn new(transposed: [bool; 2]) -> Result<Self, CublasError> {
        let sums = sys::cublasComputeType_t::CUBLAS_COMPUTE_32F;
        let description = Self(result::create_matmul_desc(sums, sys::cudaDataType::CUDA_R_32F)?);
        let attributes =
            [Attribute::CUBLASLT_MATMUL_DESC_TRANSA, Attribute::CUBLASLT_MATMUL_DESC_TRANSB];
        for (attribute, operation) in attributes.into_iter().zip(transposed.map(i32::from)) {
            let value = (&raw const operation).cast();
            // SAFETY: both attributes take one `i32`, in which 1 means transposed.
            unsafe { result::set_matmul_desc_attribute(description.0, attribute, value, 4)? };
        }
        Ok(description)
    }
}

impl Drop for Description {
    fn drop(&mut self) {
        // SAFETY: it was made in `new`, and is destroyed only here.
        _ = unsafe { result::destroy_matmul_desc(self.0) };
    }
}
