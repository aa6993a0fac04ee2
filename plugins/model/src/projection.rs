//! The seven linear layers of a block, under the names that checkpoints and adapters give them.

use crate::{Config, Family};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Projection {
    Query,
    Key,
    Value,
    Output,
    Gate,
    Up,
    Down,
}

use Projection::{Down, Gate, Key, Output, Query, Up, Value};

impl Projection {
    pub const ALL: [Self; 7] = [Query, Key, Value, Output, Gate, Up, Down];

    /// Projections that read the same input, and so are computed as one product.
    pub const FUSED: [&[Self]; 4] = [&[Query, Key, Value], &[Output], &[Gate, Up], &[Down]];

    pub fn name(self) -> &'static str {
        match self {
            Query => "q_proj",
            Key => "k_proj",
            Value => "v_proj",
            Output => "o_proj",
            Gate => "gate_proj",
            Up => "up_proj",
            Down => "down_proj",
        }
    }

    pub fn path(self, layer: usize) -> String {
        let parent = if matches!(self, Gate | Up | Down) { "mlp" } else { "self_attn" };
        format!("model.layers.{layer}.{parent}.{}", self.name())
    }

    /// Outputs and inputs, in the order in which PyTorch stores the weight.
    pub fn shape(self, config: &Config) -> [usize; 2] {
        let Config { hidden_size, intermediate_size, heads, .. } = *config;
        match self {
            Query => [heads.query_width(), hidden_size],
            Key | Value => [heads.key_width(), hidden_size],
            Output => [hidden_size, heads.query_width()],
            Gate | Up => [intermediate_size, hidden_size],
            Down => [hidden_size, intermediate_size],
        }
    }

    pub fn has_bias(self, config: &Config) -> bool {
        match self {
            Query | Key | Value => config.attention_bias || config.family == Family::Qwen2,
            Output => config.attention_bias,
            Gate | Up | Down => config.mlp_bias,
        }
    }
}
