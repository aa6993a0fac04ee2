//! The Burn transformer that inoculate samples from and trains.
//!
//! This crate works on token ids alone. A [`Model`] is the frozen weights of a Hugging Face
//! checkpoint, and an [`Adapter`] is a set of LoRA weights for it. A [`Sampler`] generates
//! from the pair, and [`Model::gradient`] differentiates any loss over log-probabilities.

mod adapt;
mod adapter;
mod backend;
mod batch;
mod checkpoint;
mod config;
mod device;
mod error;
mod files;
mod footprint;
mod identity;
mod kernels;
mod loss;
mod model;
mod optimizer;
mod sampler;
#[doc(hidden)]
pub mod testing;
mod transformer;
mod tree;

pub use adapter::{Adapter, LoraSettings};
#[doc(hidden)]
pub use adapter::{copy_companions, name_base};
pub use backend::Choice;
pub use batch::{Place, Sequence};
pub use config::{Config, Limits};
pub use device::Device;
pub use error::ModelError;
pub use files::TensorFile;
#[doc(hidden)]
pub use footprint::{BATCH_TOKENS, Footprint, Sizes};
pub use kernels::TokenScore;
pub use loss::{Derivative, Differentiation, Formula, Gradient, Scored, Target};
pub use model::Model;
pub use optimizer::{Moments, Step};
pub use sampler::{Generated, Job, JobError, Queue, Sampler, Uniforms};
