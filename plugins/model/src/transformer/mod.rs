//! The one definition of the transformer, for every supported architecture and every device.
//!
//! Each layer has its derivative written beside it. Burn's automatic differentiation would keep
//! every intermediate tensor and cannot recompute a product; by hand, only what the gradient
//! needs is kept, and nothing is computed for weights that are frozen.

mod backward;
mod block;
mod chunk;
mod linear;
mod lora;
mod network;
mod norm;
mod one_hot;
mod parameters;
mod residual;
mod rows;
mod runner;
mod source;
mod stack;
mod sums;

pub use self::network::{Network, OnDevice};
pub use self::runner::Runner;
