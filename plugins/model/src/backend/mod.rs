//! Finds a device by its name, checks that it is present, and loads a transformer onto it.
//!
//! This is the only place that names a Burn back end for a device.

#[cfg(feature = "cuda")]
mod cuda;
mod fastest;
mod host;
#[cfg(feature = "cuda")]
mod kernel_cache;
#[cfg(feature = "wgpu")]
mod wgpu;

use std::str::FromStr;
use std::sync::Arc;

use burn_flex::FlexDevice;

pub use self::fastest::Choice;
use crate::checkpoint::Checkpoint;
use crate::kernels::{Cpu, cpu_has_bf16};
use crate::transformer::{Network, OnDevice};
use crate::{Config, Device, ModelError};

impl Device {
    /// Checks that the device can be used, which is worth doing before downloading a model.
    pub fn probe(self) -> Result<(), ModelError> {
        match self {
            Self::CpuBf16 if !cpu_has_bf16() => {
                Err(self.missing("this processor lacks AVX-512's bf16 instructions; use `cpu`"))
            }
            Self::Auto | Self::Cpu | Self::CpuBf16 => Ok(()),
            #[cfg(feature = "cuda")]
            Self::Cuda => cuda::probe().map_err(|reason| self.missing(&reason)),
            #[cfg(feature = "wgpu")]
            Self::Wgpu => wgpu::probe().map_err(|reason| self.missing(&reason)),
            #[allow(unreachable_patterns)]
            _ => Err(self.not_built()),
        }
    }

    /// The bytes that this process can still take on the device, if the system says.
    pub fn free_memory(self) -> Option<usize> {
        match self.resolve() {
            Self::Cpu | Self::CpuBf16 => host::free_bytes(),
            #[cfg(feature = "cuda")]
            Self::Cuda => cuda::free_bytes(),
            _ => None,
        }
    }

    /// Loads a transformer. It multiplies in bf16 on `cpu-bf16`, and on CUDA if the GPU can.
    pub(crate) fn load(
        self,
        checkpoint: &Checkpoint,
        config: &Config,
    ) -> Result<Arc<dyn Network>, ModelError> {
        #[cfg(feature = "cuda")]
        if self == Self::Cuda && cuda::has_bf16() {
            return OnDevice::<cuda::Half>::load(checkpoint, config, Default::default());
        }
        if self == Self::CpuBf16 {
            return OnDevice::<Cpu<true>>::load(checkpoint, config, FlexDevice);
        }
        self.load_in_f32(checkpoint, config)
    }

    pub(crate) fn load_in_f32(
        self,
        checkpoint: &Checkpoint,
        config: &Config,
    ) -> Result<Arc<dyn Network>, ModelError> {
        match self {
            Self::Cpu | Self::CpuBf16 => {
                OnDevice::<Cpu<false>>::load(checkpoint, config, FlexDevice)
            }
            #[cfg(feature = "cuda")]
            Self::Cuda => OnDevice::<cuda::Full>::load(checkpoint, config, Default::default()),
            #[cfg(feature = "wgpu")]
            Self::Wgpu => OnDevice::<wgpu::Full>::load(checkpoint, config, Default::default()),
            #[allow(unreachable_patterns)]
            _ => Err(self.not_built()),
        }
    }

    fn not_built(self) -> ModelError {
        self.missing(&format!("this build lacks it; build with `--features {self}`"))
    }

    fn missing(self, reason: &str) -> ModelError {
        ModelError::NoDevice { device: self, reason: reason.into() }
    }
}

impl FromStr for Device {
    type Err = ModelError;

    fn from_str(name: &str) -> Result<Self, ModelError> {
        let all = [Self::Auto, Self::Cpu, Self::CpuBf16, Self::Cuda, Self::Wgpu];
        let found = all.into_iter().find(|device| device.to_string() == name);
        let problem =
            || format!("unknown device `{name}`: choose auto, cpu, cpu-bf16, cuda or wgpu");
        found.ok_or_else(|| ModelError::Invalid(problem()))
    }
}
