//! The extension of Burn's back ends that the transformer is written against.
//!
//! [`Kernels`] names the few fused operations of a language model and their derivatives. Each has
//! a default in plain tensor operations ([`Portable`]), which the tests use as the reference.
//! [`Cpu`] replaces them with hand-vectorized code, and `Gpu` with fused kernels. A matrix has one
//! row for each token, and is never padded.

pub mod adamw;
mod cpu;
mod distribution;
#[cfg(feature = "gpu")]
pub mod gpu;
mod interface;
mod layers;
mod plain;
mod portable;
mod slices;
mod tokens;
mod transfer;

pub use self::cpu::{Cpu, bf16_is_faster, cpu_has_bf16, share};
pub use self::interface::{
    Affine, Angles, CacheOf, DeviceOf, Gain, HeadWork, Joint, Kernels, Lora, Matrix, SavedOf,
    Stream,
};
pub use self::layers::{Attention, Weight};
pub use self::plain::{scaled, split_heads};
pub use self::portable::Portable;
pub use self::tokens::{Draw, Drawn, Pick, TokenScore};
pub use self::transfer::{download, indices, upload};
