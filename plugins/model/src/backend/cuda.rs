//! NVIDIA GPUs. Burn panics on a worker thread when a part of CUDA is missing, so each part is
//! looked for first.

#![allow(unsafe_code)]

use std::env;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use cubecl::cuda::CudaRuntime;
use cudarc::driver::CudaContext;
use cudarc::{cublaslt, driver, nvrtc};

use super::kernel_cache;
use crate::kernels::gpu::Gpu;
use crate::kernels::gpu::variants::{Products, Variants};

pub type Half = Gpu<CudaRuntime, true>;
pub type Full = Gpu<CudaRuntime, false>;

fn count() -> usize {
    CudaContext::device_count().unwrap_or(0) as usize
}

/// Tensor cores take bf16 from compute capability 8 on.
pub fn has_bf16() -> bool {
    capability(0).is_some_and(|(major, _)| major >= 8)
}

/// Asks without making a context, which would take memory on every GPU that is asked.
fn capability(index: usize) -> Option<(i32, i32)> {
    use driver::result::device;
    use driver::sys::CUdevice_attribute::*;

    let gpu = device::get(index as i32).ok()?;
    // SAFETY: the driver has just given this device.
    let read = |attribute| unsafe { device::get_attribute(gpu, attribute) }.ok();
    read(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
        .zip(read(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR))
}

pub fn free_bytes() -> Option<usize> {
    // Kept, since making the context anew takes a good part of a second.
    static FIRST_GPU: OnceLock<Option<Arc<CudaContext>>> = OnceLock::new();
    let gpu = FIRST_GPU.get_or_init(|| probe().ok().and_then(|()| CudaContext::new(0).ok()));
    Some(gpu.as_ref()?.mem_get_info().ok()?.0)
}

pub fn probe() -> Result<(), String> {
    static OUTCOME: OnceLock<Result<(), String>> = OnceLock::new();
    OUTCOME.get_or_init(prepare).clone()
}

fn prepare() -> Result<(), String> {
    let require = |holds: bool, otherwise: &str| holds.then_some(()).ok_or(otherwise.to_owned());
    // SAFETY: each of these only loads one of NVIDIA's own libraries, as Burn is about to.
    let [has_driver, has_compiler, has_cublaslt]: [fn() -> bool; 3] = unsafe {
        [
            || driver::sys::is_culib_present(),
            || nvrtc::sys::is_culib_present(),
            || cublaslt::sys::is_culib_present(),
        ]
    };
    require(has_driver(), "no NVIDIA driver was found")?;
    require(count() > 0, "the NVIDIA driver reports no GPU")?;
    require(has_compiler(), "the NVRTC library was not found; install the CUDA toolkit")?;
    let has_headers = toolkit().is_some_and(|root| root.join("include/cuda_runtime.h").exists());
    require(has_headers, "the CUDA toolkit's headers were not found; set CUDA_PATH")?;
    if Variants::read()?.products == Products::CublasLt {
        require(has_cublaslt(), "the cuBLASLt library was not found")?;
    }
    let [driver, compiler] = versions().ok_or("CUDA does not say which version it is")?;
    check_versions(driver, compiler)?;

    let capabilities = Vec::from_iter((0..count()).filter_map(capability));
    // CubeCL has one cache for all GPUs, so they must be alike.
    if let [first, others @ ..] = &capabilities[..]
        && others.iter().all(|other| other == first)
    {
        kernel_cache::turn_on(&format!(
            "sm_{}{}-cuda{}.{}",
            first.0, first.1, compiler.0, compiler.1
        ));
    }
    Ok(())
}

/// The major and minor version of CUDA that the driver runs, and that NVRTC compiles for.
fn versions() -> Option<[(i32, i32); 2]> {
    let (mut driver, mut major, mut minor) = (0, 0, 0);
    // SAFETY: both libraries were found, and each call only writes the numbers that it is given.
    unsafe {
        driver::sys::cuDriverGetVersion(&mut driver).result().ok()?;
        nvrtc::sys::nvrtcVersion(&mut major, &mut minor).result().ok()?;
    }
    Some([(driver / 1000, driver % 1000 / 10), (major, minor)])
}

/// Kernels are loaded as PTX, which a driver reads only up to its own version.
fn check_versions(driver: (i32, i32), compiler: (i32, i32)) -> Result<(), String> {
    if compiler <= driver {
        return Ok(());
    }
    let [driver, compiler] = [driver, compiler].map(|(major, minor)| format!("{major}.{minor}"));
    Err(format!(
        "the CUDA toolkit ({compiler}) is newer than the driver ({driver}); \
        update the driver, or install the toolkit {driver}"
    ))
}

/// Where Burn will look for the headers that its kernels include.
fn toolkit() -> Option<PathBuf> {
    let usual = ["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from);
    let packaged = || PathBuf::from("/usr/bin/nvcc").exists().then(|| "/usr".into());
    let named = env::var_os("CUDA_PATH").map(PathBuf::from);
    named.or_else(|| usual.into_iter().find(|root| root.exists())).or_else(packaged)
}
