//! The sizes of attention.

/// The heads of grouped-query attention. A token's row holds queries, then keys, then values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Heads {
    pub queries: usize,
    pub keys: usize,
    pub size: usize,
    /// The bits of the factor on attention scores. A kernel's settings must be hashable.
    pub score_scale_bits: u32,
}

impl Heads {
    /// How many query heads share one key head.
    pub fn group(self) -> usize {
        self.queries / self.keys
    }

    pub fn query_width(self) -> usize {
        self.queries * self.size
    }

    pub fn key_width(self) -> usize {
        self.keys * self.size
    }

    pub fn row_width(self) -> usize {
        self.query_width() + 2 * self.key_width()
    }

    pub fn score_scale(self) -> f32 {
        f32::from_bits(self.score_scale_bits)
    }
}
