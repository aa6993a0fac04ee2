//! NVIDIA GPUs. Burn panics on a worker thread when a part of CUDA is missing, so each part is
//! looked for first.

use std::env;
use std::path::PathBuf;

use cubecl::cuda::{CudaDevice, CudaRuntime};
use cudarc::{driver, nvrtc};

use crate::kernels::gpu::Gpu;

pub type Half = Gpu<CudaRuntime, true>;
pub type Full = Gpu<CudaRuntime, false>;

pub fn count() -> usize {
    driver::CudaContext::device_count().unwrap_or(0) as usize
}

pub fn devices(count: usize) -> impl Iterator<Item = CudaDevice> {
    (0..count).map(CudaDevice::new)
}

/// Tensor cores take bf16 from compute capability 8 on.
pub fn has_bf16(index: usize) -> bool {
    let capability = driver::CudaContext::new(index).and_then(|gpu| gpu.compute_capability());
    capability.is_ok_and(|(major, _)| major >= 8)
}

pub fn free_bytes() -> Option<usize> {
    Some(driver::CudaContext::new(0).and_then(|gpu| gpu.mem_get_info()).ok()?.0)
}

pub fn probe() -> Result<(), &'static str> {
    #[allow(unsafe_code)]
    // SAFETY: this only loads NVIDIA's own libraries, as Burn is about to.
    let (has_driver, has_compiler) =
        unsafe { (driver::sys::is_culib_present(), nvrtc::sys::is_culib_present()) };
    if !has_driver {
        Err("no NVIDIA driver was found")
    } else if count() == 0 {
        Err("the NVIDIA driver reports no GPU")
    } else if !has_compiler {
        Err("the NVRTC library was not found; install the CUDA toolkit")
    } else if !toolkit().is_some_and(|root| root.join("include/cuda_runtime.h").exists()) {
        Err("the CUDA toolkit's headers were not found; set CUDA_PATH")
    } else {
        Ok(())
    }
}

/// Where Burn will look for the headers that its kernels include.
fn toolkit() -> Option<PathBuf> {
    let usual = ["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from);
    let packaged = || PathBuf::from("/usr/bin/nvcc").exists().then(|| "/usr".into());
    let named = env::var_os("CUDA_PATH").map(PathBuf::from);
    named.or_else(|| usual.into_iter().find(|root| root.exists())).or_else(packaged)
}
