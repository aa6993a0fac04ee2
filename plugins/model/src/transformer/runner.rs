//! Whole passes through the transformer, behind traits that hide the back end.

use std::sync::Arc;

use burn::tensor::{IndexingUpdateOp, Tensor};

use super::block::{PerLinear, Trace};
use super::lora::{Lora, LoraGradient, Part};
use super::residual::scaled;
use super::stack::Transformer;
use super::sums::WeightSums;
use crate::batch::{Batch, Place, Readout};
use crate::checkpoint::{EMBEDDING, HEAD, Tensors};
use crate::kernels::{
    CacheOf, DeviceOf, Draw, Drawn, Kernels, Matrix, Pick, TokenScore, Weight, download, indices,
};
use crate::tree::{PrefixTree, Slot};
use crate::{Adapter, Config, ModelError};

pub type Visit<'a, T> = dyn FnMut(Place, TokenScore) -> T + Send + 'a;

/// A transformer on some device.
pub trait Network: Send + Sync {
    fn runner(self: Arc<Self>, adapter: Option<&Adapter>) -> Result<Box<dyn Runner>, ModelError>;
}

/// A transformer with one adapter. It owns all that is computed from the pair, so no cached key or
/// summed gradient can outlive the weights that it came from.
pub trait Runner: Send + Sync {
    /// The most rows that [`Self::extend`] should be given at once.
    fn step_rows(&self) -> usize;

    /// Computes and caches the nodes `rows`, whose ancestors must be cached or among them, and
    /// draws tokens to follow some. A draw's row is an index into `rows`.
    fn extend(&mut self, tree: &PrefixTree, rows: &[Slot], draws: &[Draw]) -> Vec<Drawn>;

    /// The logits that follow every node.
    fn logits(&self, tree: &PrefixTree) -> Vec<f32>;

    fn score(&self, batch: &Batch, visit: &mut Visit<()>);

    /// With `recompute`, only each block's input is kept between the two passes.
    fn add_gradient(&mut self, batch: &Batch, recompute: bool, loss_gradient: &mut Visit<f32>);

    fn into_gradient(self: Box<Self>) -> Vec<f32>;
}

struct Adapted<K: Kernels> {
    model: Arc<Transformer<K>>,
    adapter: Option<Adapter>,
    /// These three have an entry for each block, but `loras` is empty without LoRA weights.
    loras: Vec<PerLinear<Lora<K>>>,
    caches: Vec<CacheOf<K>>,
    gradients: Vec<PerLinear<Option<LoraGradient<K>>>>,
    sums: WeightSums<K>,
}

/// What is kept of a block's forward pass until its backward pass.
enum Kept<K: Kernels> {
    Input(Matrix<K>),
    Trace(Box<Trace<K>>),
}

fn parts<'a>(config: &Config, adapter: &'a Adapter, layer: usize) -> PerLinear<Part<'a>> {
    config.layout.fused.map(|projections| Part { adapter, layer, projections })
}

impl<K: Kernels> Network for Transformer<K> {
    fn runner(self: Arc<Self>, adapter: Option<&Adapter>) -> Result<Box<dyn Runner>, ModelError> {
        let layers = 0..self.blocks.len();
        let lora = adapter.filter(|adapter| adapter.lora().is_some());
        let whole = adapter.filter(|_| lora.is_none());
        let upload =
            |layer| Some(parts(&self.config, lora?, layer).map(|part| part.upload(&self.device)));
        let read =
            |whole: &Adapter| K::enter(|| Self::read(whole, &self.config, self.device.clone()));
        Ok(Box::new(Adapted {
            adapter: adapter.cloned(),
            loras: K::enter(|| layers.clone().filter_map(upload).collect()),
            caches: layers.clone().map(|_| Default::default()).collect(),
            gradients: layers.map(|_| Default::default()).collect(),
            sums: WeightSums::new(whole.is_some()),
            model: whole.map(read).transpose()?.unwrap_or(self),
        }))
    }
}

impl<K: Kernels> Adapted<K> {
    /// The hidden states after the last norm, for every node of the tree.
    fn normed(&self, tree: &PrefixTree) -> Matrix<K> {
        let (mut x, rows) = self.model.embed(tree, &Vec::from_iter(0..tree.len()));
        for (layer, block) in self.model.blocks.iter().enumerate() {
            (x, _) = block.forward(x, &rows, self.loras.get(layer), None);
        }
        self.model.norm.forward(x)
    }
}

impl<K: Kernels> Runner for Adapted<K> {
    fn step_rows(&self) -> usize {
        K::STEP_ROWS
    }

    fn extend(&mut self, tree: &PrefixTree, rows: &[Slot], draws: &[Draw]) -> Vec<Drawn> {
        let mut wanted: Vec<_> = draws.iter().map(|draw| draw.row).collect();
        wanted.sort_unstable();
        wanted.dedup();
        let among_wanted =
            |&draw: &Draw| Draw { row: wanted.partition_point(|&row| row < draw.row), ..draw };
        let draws: Vec<_> = draws.iter().map(among_wanted).collect();
        K::enter(|| {
            let model = &self.model;
            let (mut x, rows) = model.embed(tree, rows);
            for (layer, (block, cache)) in model.blocks.iter().zip(&mut self.caches).enumerate() {
                (x, _) = block.forward(x, &rows, self.loras.get(layer), Some(cache));
            }
            if draws.is_empty() {
                return Vec::new();
            }
            let x = x.select(0, indices(wanted, &model.device));
            K::sample(model.head().forward(model.norm.forward(x)), &draws)
        })
    }

    fn logits(&self, tree: &PrefixTree) -> Vec<f32> {
        K::enter(|| download(self.model.head().forward(self.normed(tree))))
    }

    fn score(&self, batch: &Batch, visit: &mut Visit<()>) {
        K::enter(|| {
            let normed = self.normed(&batch.tree);
            for chunk in batch.readouts().chunks(K::LOGIT_ROWS).map(Chunk::new) {
                self.model.read_out(chunk.rows_of::<K>(&normed), &chunk, visit);
            }
        });
    }

    fn add_gradient(&mut self, batch: &Batch, recompute: bool, loss_gradient: &mut Visit<f32>) {
        K::enter(|| {
            let model = &self.model;
            let (mut x, rows) = model.embed(&batch.tree, &Vec::from_iter(0..batch.tree.len()));
            let mut kept = Vec::new();
            for (layer, block) in model.blocks.iter().enumerate() {
                let (output, trace) = block.forward(x.clone(), &rows, self.loras.get(layer), None);
                kept.push(if recompute { Kept::Input(x) } else { Kept::Trace(Box::new(trace)) });
                x = output;
            }

            let mut gradient = model.loss_backward(x, batch, loss_gradient, &mut self.sums);
            for (layer, kept) in kept.into_iter().enumerate().rev() {
                let (block, lora) = (&model.blocks[layer], self.loras.get(layer));
                let trace = match kept {
                    Kept::Input(input) => block.forward(input, &rows, lora, None).1,
                    Kept::Trace(trace) => *trace,
                };
                let grad_lora = &mut self.gradients[layer];
                gradient = block.backward(trace, gradient, &rows, lora, grad_lora, &mut self.sums);
            }
            let tokens = (0..batch.tree.len()).map(|slot| batch.tree.node(slot).token as usize);
            let gradient = scaled::<K>(gradient, model.config.multipliers.embedding);
            self.sums.add_lookup(EMBEDDING, model.config.vocab_size, tokens.collect(), &gradient);
        });
    }

    fn into_gradient(self: Box<Self>) -> Vec<f32> {
        let Self { adapter: Some(adapter), model, gradients, sums, .. } = *self else {
            return Vec::new();
        };
        let mut values = vec![0.0; adapter.values().len()];
        K::enter(|| {
            for (layer, gradients) in gradients.into_iter().enumerate() {
                for (part, gradient) in
                    parts(&model.config, &adapter, layer).into_iter().zip(gradients)
                {
                    if let Some(gradient) = gradient {
                        part.download(gradient, &mut values);
                    }
                }
            }
            sums.download(&adapter, &mut values);
        });
        values
    }
}

/// Some readouts, in the flat lists that the kernels take.
#[derive(Default)]
struct Chunk {
    slots: Vec<Slot>,
    temperatures: Vec<f32>,
    picks: Vec<Pick>,
    places: Vec<Place>,
}

impl Chunk {
    fn new(readouts: &[&Readout]) -> Self {
        let mut chunk = Self::default();
        for (row, readout) in readouts.iter().enumerate() {
            chunk.slots.push(readout.slot);
            chunk.temperatures.push(readout.temperature);
            for &(token, place) in &readout.targets {
                chunk.picks.push(Pick { row, token });
                chunk.places.push(place);
            }
        }
        chunk
    }

    fn rows_of<K: Kernels>(&self, x: &Matrix<K>) -> Matrix<K> {
        x.clone().select(0, indices(self.slots.iter().copied(), &x.device()))
    }
}

impl<K: Kernels> Transformer<K> {
    /// Reads the weights onto `device`, and hides which kernels they use.
    pub fn load(
        checkpoint: &dyn Tensors,
        config: &Config,
        device: DeviceOf<K>,
    ) -> Result<Arc<dyn Network>, ModelError> {
        Ok(Self::read(checkpoint, config, device)?)
    }

    /// Calls `visit` with the score of each of the chunk's tokens. Returns what it returned, and
    /// the probabilities of the whole vocabulary.
    fn read_out<T>(
        &self,
        x: Matrix<K>,
        chunk: &Chunk,
        visit: &mut Visit<T>,
    ) -> (Vec<T>, Matrix<K>) {
        let logits = self.head().forward(x);
        let (scores, probabilities) = K::score(logits, &chunk.temperatures, &chunk.picks);
        let answers = chunk.places.iter().zip(scores).map(|(&place, score)| visit(place, score));
        (answers.collect(), probabilities)
    }

    /// The gradient of the last block's output `x`.
    fn loss_backward(
        &self,
        x: Matrix<K>,
        batch: &Batch,
        loss_gradient: &mut Visit<f32>,
        sums: &mut WeightSums<K>,
    ) -> Matrix<K> {
        let head = [if self.untied_head.is_some() { HEAD } else { EMBEDDING }.to_owned()];
        let normed = self.norm.forward(x.clone());
        let mut grad_normed = Tensor::zeros_like(&normed);
        for chunk in batch.readouts().chunks(K::LOGIT_ROWS).map(Chunk::new) {
            let rows = chunk.rows_of::<K>(&normed);
            let (grad_log_probs, probabilities) =
                self.read_out(rows.clone(), &chunk, loss_gradient);
            let grad_logits = K::score_backward(
                probabilities,
                &chunk.temperatures,
                &chunk.picks,
                &grad_log_probs,
            );
            sums.add_product(&head, &grad_logits, &rows);
            let (slots, grad_rows) =
                (indices(chunk.slots, &self.device), self.head().backward(grad_logits));
            grad_normed = grad_normed.select_assign(0, slots, grad_rows, IndexingUpdateOp::Add);
        }
        self.norm.backward(x, grad_normed, sums)
    }
}
