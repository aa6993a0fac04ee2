//! Which tensors a block has, under the names that checkpoints and adapters give them.

/// A linear layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Projection {
    Query,
    Key,
    Value,
    /// Those three, stored as one matrix.
    QueryKeyValue,
    Output,
    Gate,
    Up,
    /// Those two, stored as one matrix.
    GateUp,
    Down,
    /// `GateUp` and `Down`, as Granite 4 names them.
    SharedInput,
    SharedOutput,
}

use Projection::*;

impl Projection {
    fn parent_and_name(self) -> (&'static str, &'static str) {
        match self {
            Query => ("self_attn", "q_proj"),
            Key => ("self_attn", "k_proj"),
            Value => ("self_attn", "v_proj"),
            QueryKeyValue => ("self_attn", "qkv_proj"),
            Output => ("self_attn", "o_proj"),
            Gate => ("mlp", "gate_proj"),
            Up => ("mlp", "up_proj"),
            GateUp => ("mlp", "gate_up_proj"),
            Down => ("mlp", "down_proj"),
            SharedInput => ("shared_mlp", "input_linear"),
            SharedOutput => ("shared_mlp", "output_linear"),
        }
    }

    pub fn name(self) -> &'static str {
        self.parent_and_name().1
    }

    pub fn path(self, layer: usize) -> String {
        let (parent, name) = self.parent_and_name();
        format!("model.layers.{layer}.{parent}.{name}")
    }
}

/// What queries and keys are normalised over, before they are rotated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum QueryKeyNorm {
    EachHead,
    AllHeads,
}

/// The parts of a block. Of each pair, the first is for attention and the second for the MLP.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BlockLayout {
    /// The projections that read the same input, and so are computed as one product.
    pub fused: [&'static [Projection]; 4],
    /// The names of the norms of the two inputs.
    pub input_norms: Option<[&'static str; 2]>,
    /// The names of the norms of the two outputs, which come before the residual is added.
    pub output_norms: Option<[&'static str; 2]>,
    pub query_key_norm: Option<QueryKeyNorm>,
    /// What is added to a norm's stored weights to give its gains.
    pub gain_offset: f32,
    /// Whether queries, keys and values have biases whatever the config says.
    pub has_qkv_bias: bool,
    /// Whether the first block's input is the embedding times the root of its width.
    pub scales_embedding: bool,
}

impl BlockLayout {
    pub const LLAMA: Self = Self {
        fused: [&[Query, Key, Value], &[Output], &[Gate, Up], &[Down]],
        input_norms: Some(["input_layernorm", "post_attention_layernorm"]),
        output_norms: None,
        query_key_norm: None,
        gain_offset: 0.0,
        has_qkv_bias: false,
        scales_embedding: false,
    };

    pub fn projections(&self) -> impl Iterator<Item = Projection> + Clone + use<> {
        self.fused.into_iter().flatten().copied()
    }
}
