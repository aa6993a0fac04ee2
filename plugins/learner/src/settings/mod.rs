//! The `train` part of a scenario.

mod check;
mod defaults;
mod dev;
mod grpo;
mod rare;
mod reward;
mod search;
mod side;
mod twin;
mod warm_up;
mod weight;

pub use grpo::Grpo;
pub use reward::{Baseline, Signal};
pub use side::{Side, SideKind};
pub use warm_up::{WarmUp, WarmUpData};
