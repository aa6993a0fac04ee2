//! Models that PyTorch runs and trains, in worker processes that are shipped in this crate.
//!
//! The workers see only token ids, and a number for each token. `inoculate_worker/operations.py` is
//! the protocol. With several workers, FSDP shards the weights, and each takes a share of every batch.

mod adapters;
mod launch;
mod model;
mod passes;
mod rounds;
mod serve;
mod weights;
mod workers;

pub use launch::{Launch, Place};
pub use model::{Quantization, TorchModel};
pub use weights::TorchWeights;
pub use workers::Workers;
