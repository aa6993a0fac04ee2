//! Any GPU that Vulkan or Metal offers. Burn panics when there is none, so one is looked for first.

use burn::tensor::read_sync;
use cubecl::wgpu::{AutoGraphicsApi, GraphicsApi, WgpuRuntime};
use wgpu::{Instance, InstanceDescriptor};

use crate::kernels::gpu::Gpu;

pub type Full = Gpu<WgpuRuntime, false>;

pub fn probe() -> Result<(), &'static str> {
    let backends = AutoGraphicsApi::backend().into();
    let usual = InstanceDescriptor::new_without_display_handle();
    let instance = Instance::new(InstanceDescriptor { backends, ..usual });
    match read_sync(instance.enumerate_adapters(backends)).is_empty() {
        true => Err("no Vulkan or Metal device was found"),
        false => Ok(()),
    }
}
