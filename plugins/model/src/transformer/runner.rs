//! Forward passes through the transformer, behind a trait that hides the back end.

use std::ops::Range;
use std::sync::Arc;

use super::chunk::{Chunk, token_scores};
use super::lora::{self, PerLinear};
use super::parameters::Parameters;
use super::source::Source;
use super::stack::Transformer;
use crate::batch::{Batch, Place};
use crate::kernels::{
    Attention, CacheOf, Draw, Drawn, Kernels, Lora, Matrix, TokenScore, Weight, download, indices,
};
use crate::tree::{PrefixTree, Slot};
use crate::{Adapter, ModelError};

/// A transformer with one adapter. It owns all that is computed from the pair, so no cached key
/// can outlive the weights that it came from.
pub trait Runner: Send + Sync {
    /// The most rows that [`Self::extend`] should be given at once.
    fn step_rows(&self) -> usize;

    /// Makes room in the cache for so many `slots`, and keeps what it holds.
    fn reserve(&mut self, slots: usize) -> Result<(), ModelError>;

    /// Computes and caches the nodes `rows`, whose ancestors must be cached or among them, and
    /// draws tokens to follow some. A draw's row is an index into `rows`.
    fn extend(
        &mut self,
        tree: &PrefixTree,
        rows: &[Slot],
        draws: &[Draw],
    ) -> Result<Vec<Drawn>, ModelError>;

    /// The logits that follow every node.
    fn logits(&self, tree: &PrefixTree) -> Result<Vec<f32>, ModelError>;

    fn score(&self, batch: &Batch) -> Result<Vec<(Place, TokenScore)>, ModelError>;

    /// See [`Model::token_gradient`](crate::Model::token_gradient).
    fn token_gradient(&self, batch: &Batch, span: Range<usize>) -> Result<Vec<f32>, ModelError>;
}

pub struct Adapted<K: Kernels> {
    pub(super) model: Arc<Transformer<K>>,
    /// Both have an entry for each block, but `loras` is empty without LoRA weights.
    pub(super) loras: Vec<PerLinear<Lora<K>>>,
    caches: Vec<CacheOf<K>>,
}

impl<K: Kernels> Adapted<K> {
    pub fn new(base: &Arc<Transformer<K>>, adapter: Option<&Adapter>) -> Result<Self, ModelError> {
        let Transformer { config, device, blocks, .. } = &**base;
        let (mut model, mut loras) = (base.clone(), Vec::new());
        if let Some(adapter) = adapter.filter(|adapter| !adapter.is_the_base()) {
            match adapter.lora() {
                Some(lora) => loras = lora::fuse(&Parameters::of(adapter, device)?, config, lora),
                None => {
                    model = Transformer::read(&Source::trained(adapter, device)?, config, device)?;
                }
            }
        }
        Ok(Self { model, loras, caches: blocks.iter().map(|_| Default::default()).collect() })
    }

    fn read_back(&self, pass: impl FnOnce() -> Matrix<K> + Send) -> Result<Vec<f32>, ModelError> {
        K::enter(&self.model.device, || download(pass()))
    }

    /// The hidden states after the last norm, for every node of the tree.
    fn normed(&self, tree: &PrefixTree) -> Matrix<K> {
        let (mut stream, rows) = self.model.embed(tree, &Vec::from_iter(0..tree.len()));
        for (layer, block) in self.model.blocks.iter().enumerate() {
            let next_norm = self.model.norm_after(layer);
            stream = block.infer(stream, &rows, self.loras.get(layer), None, next_norm);
        }
        stream.input
    }

    /// For each chunk, the log-probability and the entropy of each of its picks.
    pub(super) fn scores(&self, tree: &PrefixTree, chunks: &[Chunk]) -> Vec<Matrix<K>> {
        let normed = self.normed(tree);
        chunks
            .iter()
            .map(|chunk| chunk.score::<K>(self.model.head(), chunk.rows_of::<K>(&normed)).0)
            .collect()
    }
}

impl<K: Kernels> Runner for Adapted<K> {
    fn step_rows(&self) -> usize {
        K::STEP_ROWS
    }

    fn reserve(&mut self, slots: usize) -> Result<(), ModelError> {
        let Transformer { config, device, .. } = &*self.model;
        // Layer by layer, so that only one layer's keys are ever held twice.
        self.caches.iter_mut().try_for_each(|cache| {
            let reserve = || K::Attention::reserve(cache, slots, config.heads, device);
            K::enter(device, || K::long_lived(device, reserve))
        })
    }

    fn extend(
        &mut self,
        tree: &PrefixTree,
        rows: &[Slot],
        draws: &[Draw],
    ) -> Result<Vec<Drawn>, ModelError> {
        let mut wanted: Vec<_> = draws.iter().map(|draw| draw.row).collect();
        wanted.sort_unstable();
        wanted.dedup();
        let among_wanted =
            |&draw: &Draw| Draw { row: wanted.partition_point(|&row| row < draw.row), ..draw };
        let draws: Vec<_> = draws.iter().map(among_wanted).collect();
        let model = &self.model;
        K::enter(&model.device, || {
            let (mut stream, rows) = model.embed(tree, rows);
            for (layer, (block, cache)) in model.blocks.iter().zip(&mut self.caches).enumerate() {
                let (lora, next_norm) = (self.loras.get(layer), model.norm_after(layer));
                stream = block.infer(stream, &rows, lora, Some(cache), next_norm);
            }
            if draws.is_empty() {
                return Vec::new();
            }
            let normed = stream.input.select(0, indices(wanted, &model.device));
            K::sample(model.head().logits(normed), &draws)
        })
    }

    fn logits(&self, tree: &PrefixTree) -> Result<Vec<f32>, ModelError> {
        self.read_back(|| self.model.head().logits(self.normed(tree)))
    }

    fn score(&self, batch: &Batch) -> Result<Vec<(Place, TokenScore)>, ModelError> {
        let chunks = Chunk::all::<K>(batch);
        let scores = self.read_back(|| Matrix::<K>::cat(self.scores(&batch.tree, &chunks), 0))?;
        Ok(chunks.into_iter().flat_map(|chunk| chunk.places).zip(token_scores(&scores)).collect())
    }

    fn token_gradient(&self, batch: &Batch, span: Range<usize>) -> Result<Vec<f32>, ModelError> {
        self.read_back(|| self.model.one_hot_gradient(&self.loras, batch, span))
    }
}
