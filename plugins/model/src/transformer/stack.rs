//! The transformer's layers on a device: the embedding, the blocks, the last norm and the head.

use std::sync::Arc;

use super::block::{Block, Rows};
use super::norm::Norm;
use crate::checkpoint::{EMBEDDING, HEAD, Tensors};
use crate::kernels::{Attention, DeviceOf, Kernels, Matrix, Weight, upload};
use crate::tree::{PrefixTree, Slot};
use crate::{Config, ModelError};

pub struct Transformer<K: Kernels> {
    pub(super) config: Config,
    pub(super) device: DeviceOf<K>,
    embedding: K::Weight,
    pub(super) blocks: Vec<Block<K>>,
    pub(super) norm: Norm<K>,
    pub(super) untied_head: Option<K::Weight>,
}

impl<K: Kernels> Transformer<K> {
    pub(super) fn read(
        checkpoint: &dyn Tensors,
        config: &Config,
        device: DeviceOf<K>,
    ) -> Result<Arc<Self>, ModelError> {
        let table = |name| {
            let shape = [config.vocab_size, config.hidden_size];
            Ok::<_, ModelError>(K::Weight::new(checkpoint.read(name, &shape)?, shape, &device))
        };
        let block = |layer| Block::load(checkpoint, config, layer, &device);
        Ok(Arc::new(Self {
            embedding: table(EMBEDDING)?,
            untied_head: (!config.tied_head).then(|| table(HEAD)).transpose()?,
            blocks: (0..config.layers).map(block).collect::<Result<_, _>>()?,
            norm: Norm::load(checkpoint, "model.norm", config.hidden_size, config, &device)?,
            config: config.clone(),
            device,
        }))
    }

    pub(super) fn head(&self) -> &K::Weight {
        self.untied_head.as_ref().unwrap_or(&self.embedding)
    }

    /// The first block's input for some nodes of a tree.
    pub(super) fn embed(&self, tree: &PrefixTree, slots: &[Slot]) -> (Matrix<K>, Rows<K>) {
        let heads = self.config.heads;
        let nodes = slots.iter().map(|&slot| tree.node(slot));
        let tokens: Vec<_> = nodes.clone().map(|node| node.token as usize).collect();
        let frequencies = self.config.rope.frequencies(heads.size);
        let angles = nodes.flat_map(|node| {
            frequencies.iter().map(move |frequency| node.position as f32 * frequency)
        });
        let (sin, cos) = angles.map(f32::sin_cos).unzip();
        let shape = [slots.len(), frequencies.len()];
        let rows = Rows {
            heads,
            cos: upload(cos, shape, &self.device),
            sin: upload(sin, shape, &self.device),
            attention: K::Attention::plan(tree, slots, heads, &self.device),
        };
        (self.embedding.rows(&tokens), rows)
    }
}
