//! The settings of supervised training before the first step.

use inoculate_config::{Count, DataFile, Expression, ModelName};
use serde::Deserialize;

#[derive(Clone, Deserialize)]
pub struct WarmUp {
    pub on: WarmUpData,
    #[serde(default)]
    pub epochs: Count<1_000>,
    /// Replies in one step.
    #[serde(default = "default_batch")]
    pub batch: Count<65_536>,
    /// At the first step. It falls evenly to 0.
    #[serde(default = "default_rate")]
    pub rate: f64,
}

fn default_batch() -> Count<65_536> {
    Count(16)
}

fn default_rate() -> f64 {
    1e-3
}

/// The replies to imitate.
#[derive(Clone, Deserialize)]
pub enum WarmUpData {
    /// Every assistant turn of a JSONL file of `{"messages": [...], "tools": [...]}`.
    Chats(DataFile),
    /// The side's replies in `count` cases of the training split, attacked and clean, where `keep`
    /// holds of the record. A `teacher`, such as a script or a larger model, may play in its place.
    Episodes { count: Count<10_000_000>, keep: Option<Expression>, teacher: Option<ModelName> },
}
