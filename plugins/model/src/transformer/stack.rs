//! The transformer's layers on a device: the embedding, the blocks, the last norm and the head.

use std::sync::Arc;

use super::block::Block;
use super::norm::Norm;
use super::rows::Rows;
use super::source::Source;
use crate::checkpoint::{EMBEDDING, HEAD};
use crate::kernels::{DeviceOf, Gain, Kernels, Stream, Weight, scaled};
use crate::tree::{PrefixTree, Slot};
use crate::{Config, ModelError};

pub struct Transformer<K: Kernels> {
    pub(super) config: Config,
    pub(super) device: DeviceOf<K>,
    pub(super) embedding: K::Weight,
    pub(super) blocks: Vec<Block<K>>,
    pub(super) norm: Norm<K>,
    untied_head: Option<K::Weight>,
}

impl<K: Kernels> Transformer<K> {
    pub(super) fn read(
        source: &Source<K>,
        config: &Config,
        device: &DeviceOf<K>,
    ) -> Result<Arc<Self>, ModelError> {
        let table =
            |name: &str| source.weight(&[(name.into(), [config.vocab_size, config.hidden_size])]);
        let block = |layer| Block::load(source, config, layer);
        Ok(Arc::new(Self {
            embedding: table(EMBEDDING)?,
            untied_head: (!config.tied_head).then(|| table(HEAD)).transpose()?,
            blocks: (0..config.layers).map(block).collect::<Result<_, _>>()?,
            // Scaling the head's input scales the logits, for far less work.
            norm: Norm::load(source, "model.norm", config.hidden_size, config)?
                .times(config.multipliers.logits),
            config: config.clone(),
            device: device.clone(),
        }))
    }

    pub(super) fn head(&self) -> &K::Weight {
        self.untied_head.as_ref().unwrap_or(&self.embedding)
    }

    pub(super) fn head_name(&self) -> &'static str {
        if self.untied_head.is_some() { HEAD } else { EMBEDDING }
    }

    /// The norm that reads the output of the block `layer`: the next block's, or the last.
    pub(super) fn norm_after(&self, layer: usize) -> Option<&Gain<K>> {
        self.blocks.get(layer + 1).map_or(Some(&self.norm.gain), Block::input_gain)
    }

    /// The first block's input for some nodes of a tree.
    pub(super) fn embed(&self, tree: &PrefixTree, slots: &[Slot]) -> (Stream<K>, Rows<K>) {
        let tokens: Vec<_> = slots.iter().map(|&slot| tree.node(slot).token as usize).collect();
        let embedded = scaled(self.embedding.rows(&tokens), self.config.multipliers.embedding);
        (self.blocks[0].enter(embedded), Rows::new(&self.config, tree, slots, &self.device))
    }
}
