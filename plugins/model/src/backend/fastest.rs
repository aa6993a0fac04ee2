//! Chooses the device that `auto` stands for.

use std::sync::OnceLock;

use crate::kernels::bf16_is_faster;
use crate::{Device, ModelError};

/// The device that [`Device::Auto`] stands for.
#[derive(Debug)]
#[non_exhaustive]
pub struct Choice {
    /// The fastest device that works.
    pub device: Device,
    /// Why each GPU that this build could have used was passed over.
    pub passed_over: Vec<ModelError>,
}

impl Device {
    /// A GPU if the build has one and it works, then `cpu-bf16` where the processor is faster with
    /// it, and then `cpu`. It is chosen once for the process.
    pub fn fastest() -> &'static Choice {
        static CHOICE: OnceLock<Choice> = OnceLock::new();
        CHOICE.get_or_init(|| {
            let mut passed_over = Vec::new();
            for (device, try_out) in GPUS {
                match try_out() {
                    Ok(()) => return Choice { device: *device, passed_over },
                    Err(reason) => passed_over.push(device.missing(&reason)),
                }
            }
            // A pool of its own: the global one may yet be sized, or be waiting for this choice.
            let alone = rayon::ThreadPoolBuilder::new().num_threads(1).build();
            let is_faster = alone.is_ok_and(|pool| pool.install(bf16_is_faster));
            Choice { device: if is_faster { Self::CpuBf16 } else { Self::Cpu }, passed_over }
        })
    }

    /// This device, or the one that it stands for.
    pub fn resolve(self) -> Self {
        if self == Self::Auto { Self::fastest().device } else { self }
    }
}

/// Says why a GPU is of no use, unless it is.
type TryOut = fn() -> Result<(), String>;

/// The kinds of GPU in this build, the fastest first.
const GPUS: &[(Device, TryOut)] = &[
    #[cfg(feature = "cuda")]
    (Device::Cuda, || super::cuda::probe().and_then(|()| run_a_kernel::<super::cuda::Full>())),
    #[cfg(feature = "wgpu")]
    (Device::Wgpu, || {
        super::wgpu::probe_hardware().and_then(|()| run_a_kernel::<super::wgpu::Full>())
    }),
];

/// A GPU that is present may still be unable to compile a kernel, or have no memory left.
#[cfg(feature = "gpu")]
fn run_a_kernel<K: crate::kernels::Kernels>() -> Result<(), String> {
    use crate::kernels::{download, gpu, upload};

    let device = Default::default();
    let squares = || download(K::sums_of_squares(upload(vec![3.0, 4.0], [1, 2], &device)));
    match K::enter(&device, squares) {
        Ok(sums) if sums.iter().sum::<f32>() == 25.0 => Ok(()),
        Ok(_) => Err("a test of its arithmetic gave a wrong result".into()),
        Err(error) => {
            gpu::failure::forget();
            Err(error.to_string())
        }
    }
}
