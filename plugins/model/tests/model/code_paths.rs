//! Runs one check on several devices and sets of kernels, as a test of its own for each.

use std::io::{self, Write};
use std::path::Path;

use inoculate_model::testing::{load_in_f32, load_portable};
use inoculate_model::{Device, Model};

/// What computes a model. Loading panics if the device is missing.
#[derive(Clone, Copy)]
pub enum CodePath {
    Kernels(Device),
    /// Plain tensor operations on the CPU.
    Portable,
}

impl CodePath {
    /// Loads the model in the precision that users get on this device.
    pub fn load(self, folder: &Path) -> Model {
        match self {
            Self::Kernels(device) => Model::load(folder, device).unwrap(),
            Self::Portable => load_portable(folder).unwrap(),
        }
    }

    pub fn load_in_f32(self, folder: &Path) -> Model {
        match self {
            Self::Kernels(device) => load_in_f32(folder, device).unwrap(),
            Self::Portable => load_portable(folder).unwrap(),
        }
    }
}

/// Runs `check` on `cpu-bf16`, or says that it was skipped if the processor cannot.
#[allow(clippy::explicit_write, reason = "the test harness would capture `eprintln!`")]
pub fn run_on_cpu_bf16(name: &str, check: fn(CodePath)) {
    match Device::CpuBf16.probe() {
        Ok(()) => check(CodePath::Kernels(Device::CpuBf16)),
        Err(reason) => writeln!(io::stderr(), "skipped: {name}: {reason}").unwrap(),
    }
}

/// `test_on!(check: cpu, cuda)` makes the tests `check::cpu` and `check::cuda`, which call
/// `check(CodePath)`. Tests on a GPU are ignored unless `--ignored` asks for them.
macro_rules! test_on {
    ($check:ident: $($path:ident),+) => {
        mod $check {
            $(test_on!(@$path $check);)+
        }
    };
    (@cpu $check:ident) => {
        #[test]
        fn cpu() {
            super::$check(crate::CodePath::Kernels(crate::Device::Cpu));
        }
    };
    (@portable $check:ident) => {
        #[test]
        fn portable() {
            super::$check(crate::CodePath::Portable);
        }
    };
    (@cpu_bf16 $check:ident) => {
        #[test]
        fn cpu_bf16() {
            crate::code_paths::run_on_cpu_bf16(stringify!($check), super::$check);
        }
    };
    (@cuda $check:ident) => {
        #[test]
        #[ignore = "needs an NVIDIA GPU and `--features cuda`"]
        fn cuda() {
            super::$check(crate::CodePath::Kernels(crate::Device::Cuda));
        }
    };
    (@wgpu $check:ident) => {
        #[test]
        #[ignore = "needs a Vulkan or Metal GPU and `--features wgpu`"]
        fn wgpu() {
            super::$check(crate::CodePath::Kernels(crate::Device::Wgpu));
        }
    };
}
