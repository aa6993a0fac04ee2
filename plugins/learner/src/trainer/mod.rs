//! Trains one LoRA adapter on token ids.
//!
//! The trainer knows nothing of episodes or rewards. It is handed examples and a loss, and takes
//! one step.

mod error;
mod loss;
mod objective;
mod optimizer;
mod state;
mod stats;
mod terms;
mod truncated;
mod twin;
mod update;

pub use error::TrainError;
pub use loss::{CrossEntropy, Example, Loss, ScoredBy, Token, TokenLoss};
pub use objective::{Objective, Reduction};
pub use optimizer::Optimizer;
pub(crate) use state::StateFile;
pub(crate) use stats::Tally;
pub use stats::UpdateStats;
pub(crate) use terms::{Terms, log_probs};
pub use truncated::Truncated;
pub use twin::{Rollout, SftExample, TwinLoss, TwinWeights};
pub use update::Trainer;
