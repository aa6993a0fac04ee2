//! The options that say what computes local models.

use std::num::NonZeroUsize;

use bevy_ecs::world::World;
use clap::Args;
use inoculate_core::Problem;
use inoculate_local::{Backend, Device, LocalModels};
use inoculate_remote::EndpointLimits;

#[derive(Args, Clone)]
pub struct BackendOptions {
    /// Where local models run: auto (the fastest that works), cpu, cpu-bf16, cuda or wgpu
    #[arg(long, default_value = "auto")]
    device: Device,
    /// What computes them: native, or torch for any model of `transformers`, with the python3 on the path [default: native]
    #[arg(long)]
    backend: Option<Backend>,
    /// Shard them over this many GPUs, with the backend torch
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u16).range(1..=64))]
    gpus: u16,
}

impl BackendOptions {
    /// To be called once the threads and the timeout are set. Under `torchrun` it returns only in the first process.
    pub fn apply(&self, world: &mut World) -> Result<(), Problem> {
        let timeout = world.get_resource_or_init::<EndpointLimits>().timeout;
        let mut models = world.get_resource_or_init::<LocalModels>();
        models.device = self.device;
        models.gpus = NonZeroUsize::new(self.gpus.into());
        models.backend = self.backend.unwrap_or_default();
        if self.gpus > 1 {
            if self.backend == Some(Backend::Native) {
                return Err(Problem::bad_input("--gpus needs the backend `torch`"));
            }
            models.backend = Backend::Torch;
            if self.device == Device::Auto {
                models.device = Device::Cuda;
            }
        } else if self.backend == Some(Backend::Torch) && models.join_torchrun(timeout)? {
            std::process::exit(0);
        }
        match models.backend {
            Backend::Native => self.device.probe().map_err(inoculate_local::problem),
            _ => Ok(()),
        }
    }

    /// What a later command needs, to use the same models.
    pub fn arguments(&self) -> &'static [&'static str] {
        let is_torch = self.gpus > 1 || self.backend == Some(Backend::Torch);
        if is_torch { &["--backend", "torch"] } else { &[] }
    }
}
