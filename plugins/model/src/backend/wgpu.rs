//! Any GPU that Vulkan or Metal offers. Burn panics when there is none, so one is looked for first.

use burn::tensor::read_sync;
use cubecl::wgpu::{AutoGraphicsApi, GraphicsApi, WgpuRuntime};
use wgpu::{DeviceType, Instance, InstanceDescriptor};

use crate::kernels::gpu::Gpu;
use crate::kernels::gpu::variants::Variants;

pub type Full = Gpu<WgpuRuntime, false>;

pub fn probe() -> Result<(), String> {
    find().map(drop)
}

/// The same, but a device that is emulated on the processor does not count.
pub fn probe_hardware() -> Result<(), String> {
    if find()?.iter().all(|&kind| kind == DeviceType::Cpu) {
        return Err("the only Vulkan device is emulated on the processor".into());
    }
    Ok(())
}

/// The kind of each device, of which there is at least one.
fn find() -> Result<Vec<DeviceType>, String> {
    Variants::read()?;
    let backends = AutoGraphicsApi::backend().into();
    let usual = InstanceDescriptor::new_without_display_handle();
    let instance = Instance::new(InstanceDescriptor { backends, ..usual });
    let adapters = read_sync(instance.enumerate_adapters(backends));
    if adapters.is_empty() {
        return Err("no Vulkan or Metal device was found".into());
    }
    Ok(adapters.iter().map(|adapter| adapter.get_info().device_type).collect())
}
