//! The transformer's layers on a device: the embedding, the blocks, the last norm and the head.

use std::sync::Arc;

use super::block::Block;
use super::norm::Norm;
use super::residual::scaled;
use super::rows::Rows;
use crate::checkpoint::{EMBEDDING, HEAD, Tensors};
use crate::kernels::{DeviceOf, Kernels, Matrix, Weight};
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
            // Scaling the head's input scales the logits, for far less work.
            norm: Norm::load(checkpoint, "model.norm", config.hidden_size, config, &device)?
                .times(config.multipliers.logits),
            config: config.clone(),
            device,
        }))
    }

    pub(super) fn head(&self) -> &K::Weight {
        self.untied_head.as_ref().unwrap_or(&self.embedding)
    }

    /// The first block's input for some nodes of a tree.
    pub(super) fn embed(&self, tree: &PrefixTree, slots: &[Slot]) -> (Matrix<K>, Rows<K>) {
        let tokens: Vec<_> = slots.iter().map(|&slot| tree.node(slot).token as usize).collect();
        let embedded = scaled::<K>(self.embedding.rows(&tokens), self.config.multipliers.embedding);
        (embedded, Rows::new(&self.config, tree, slots, &self.device))
    }
}
