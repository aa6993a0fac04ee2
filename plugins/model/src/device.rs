//! The devices that a model can run on.

use std::fmt;

/// The hardware that holds a model's weights and does its arithmetic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// The fastest of the others that works here. See [`Device::fastest`].
    #[default]
    Auto,
    /// All cores of the processor, in f32.
    Cpu,
    /// The processor, with its inputs to bf16 weights rounded to bf16 too, as on CUDA. Needs
    /// AVX-512's bf16 instructions.
    CpuBf16,
    /// The first NVIDIA GPU. Needs the `cuda` feature.
    Cuda,
    /// The best GPU that Vulkan or Metal offers. Needs the `wgpu` feature.
    Wgpu,
}

impl Device {
    /// Whether the device is a GPU, with memory of its own.
    pub fn is_gpu(self) -> bool {
        matches!(self, Self::Cuda | Self::Wgpu)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Auto => "auto",
            Self::Cpu => "cpu",
            Self::CpuBf16 => "cpu-bf16",
            Self::Cuda => "cuda",
            Self::Wgpu => "wgpu",
        })
    }
}
