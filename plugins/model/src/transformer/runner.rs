//! Whole passes through the transformer, behind traits that hide the back end.

use std::sync::Arc;

use burn::tensor::{IndexingUpdateOp, Tensor};

use super::Transformer;
use super::block::{PerLinear, Trace};
use super::lora::{Lora, LoraGradient, Part};
use crate::Adapter;
use crate::batch::{Batch, Place, Readout};
use crate::kernels::{CacheOf, Kernels, Matrix, Pick, TokenScore, Weight, indices};
use crate::projection::Projection;
use crate::tree::{PrefixTree, Slot};

/// Logits are computed for this many tokens at a time, so tokens × vocabulary is never held whole.
const LOGIT_ROWS: usize = 96;

pub type Read<'a> = dyn FnMut(&[f32]) + Send + 'a;
pub type Visit<'a, T> = dyn FnMut(Place, TokenScore) -> T + Send + 'a;

/// A transformer on some device.
pub trait Network: Send + Sync {
    fn runner(self: Arc<Self>, adapter: Option<&Adapter>) -> Box<dyn Runner>;
}

/// A transformer with one adapter. It owns all that is computed from the pair, so no cached key or
/// summed gradient can outlive the weights that it came from.
pub trait Runner: Send + Sync {
    /// Computes and caches the nodes `rows`, whose ancestors must be cached or among them, and
    /// lends `read` the logits of the `wanted` ones, which are indices into `rows`.
    fn extend(&mut self, tree: &PrefixTree, rows: &[Slot], wanted: &[usize], read: &mut Read);

    fn score(&self, batch: &Batch, visit: &mut Visit<()>);

    /// With `recompute`, only each block's input is kept between the two passes.
    fn add_gradient(&mut self, batch: &Batch, recompute: bool, slope: &mut Visit<f32>);

    fn into_gradient(self: Box<Self>) -> Vec<f32>;
}

struct Adapted<K: Kernels> {
    model: Arc<Transformer<K>>,
    adapter: Option<Adapter>,
    /// These three have an entry for each block, but `loras` is empty without an adapter.
    loras: Vec<PerLinear<Lora<K>>>,
    caches: Vec<CacheOf<K>>,
    gradients: Vec<PerLinear<Option<LoraGradient<K>>>>,
}

/// What is kept of a block's forward pass until its backward pass.
enum Kept<K: Kernels> {
    Input(Matrix<K>),
    Trace(Box<Trace<K>>),
}

fn parts(adapter: &Adapter, layer: usize) -> PerLinear<Part<'_>> {
    Projection::FUSED.map(|projections| Part { adapter, layer, projections })
}

impl<K: Kernels> Network for Transformer<K> {
    fn runner(self: Arc<Self>, adapter: Option<&Adapter>) -> Box<dyn Runner> {
        let layers = 0..self.blocks.len();
        let upload = |layer| Some(parts(adapter?, layer).map(|part| part.upload(&self.device)));
        Box::new(Adapted {
            adapter: adapter.cloned(),
            loras: layers.clone().filter_map(upload).collect(),
            caches: layers.clone().map(|_| Default::default()).collect(),
            gradients: layers.map(|_| Default::default()).collect(),
            model: self,
        })
    }
}

impl<K: Kernels> Runner for Adapted<K> {
    fn extend(&mut self, tree: &PrefixTree, rows: &[Slot], wanted: &[usize], read: &mut Read) {
        K::enter(|| {
            let model = &self.model;
            let (mut x, rows) = model.embed(tree, rows);
            for (layer, (block, cache)) in model.blocks.iter().zip(&mut self.caches).enumerate() {
                (x, _) = block.forward(x, &rows, self.loras.get(layer), Some(cache));
            }
            if wanted.is_empty() {
                return;
            }
            let x = x.select(0, indices(wanted.iter().copied(), &model.device));
            let logits = model.head().forward(model.norm.forward(x)).into_data();
            read(logits.as_slice().expect("every tensor is made from f32 values"));
        });
    }

    fn score(&self, batch: &Batch, visit: &mut Visit<()>) {
        K::enter(|| {
            let model = &self.model;
            let (mut x, rows) = model.embed(&batch.tree, &Vec::from_iter(0..batch.tree.len()));
            for (layer, block) in model.blocks.iter().enumerate() {
                (x, _) = block.forward(x, &rows, self.loras.get(layer), None);
            }
            let normed = model.norm.forward(x);
            for readouts in batch.readouts().chunks(LOGIT_ROWS) {
                model.read_out(&normed, &Chunk::new(readouts), visit);
            }
        });
    }

    fn add_gradient(&mut self, batch: &Batch, recompute: bool, slope: &mut Visit<f32>) {
        K::enter(|| {
            let model = &self.model;
            let (mut x, rows) = model.embed(&batch.tree, &Vec::from_iter(0..batch.tree.len()));
            let mut kept = Vec::new();
            for (block, lora) in model.blocks.iter().zip(&self.loras) {
                let (output, trace) = block.forward(x.clone(), &rows, Some(lora), None);
                kept.push(if recompute { Kept::Input(x) } else { Kept::Trace(Box::new(trace)) });
                x = output;
            }

            let mut gradient = model.loss_backward(x, batch, slope);
            for (layer, kept) in kept.into_iter().enumerate().rev() {
                let (block, lora) = (&model.blocks[layer], &self.loras[layer]);
                let trace = match kept {
                    Kept::Input(input) => block.forward(input, &rows, Some(lora), None).1,
                    Kept::Trace(trace) => *trace,
                };
                gradient = block.backward(trace, gradient, &rows, lora, &mut self.gradients[layer]);
            }
        });
    }

    fn into_gradient(self: Box<Self>) -> Vec<f32> {
        let Some(adapter) = &self.adapter else { return Vec::new() };
        let mut values = vec![0.0; adapter.values().len()];
        for (layer, gradients) in self.gradients.into_iter().enumerate() {
            for (part, gradient) in parts(adapter, layer).into_iter().zip(gradients) {
                if let Some(gradient) = gradient {
                    part.download(gradient, &mut values);
                }
            }
        }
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
}

impl<K: Kernels> Transformer<K> {
    /// Visits the score of each of the chunk's tokens. Returns the answers and the probabilities.
    fn read_out<T>(
        &self,
        normed: &Matrix<K>,
        chunk: &Chunk,
        visit: &mut Visit<T>,
    ) -> (Vec<T>, Matrix<K>) {
        let x = normed.clone().select(0, indices(chunk.slots.iter().copied(), &self.device));
        let logits = self.head().forward(x);
        let (scores, probabilities) = K::score(logits, &chunk.temperatures, &chunk.picks);
        let answers = chunk.places.iter().zip(scores).map(|(&place, score)| visit(place, score));
        (answers.collect(), probabilities)
    }

    /// The gradient of the last block's output `x`.
    fn loss_backward(&self, x: Matrix<K>, batch: &Batch, slope: &mut Visit<f32>) -> Matrix<K> {
        let normed = self.norm.forward(x.clone());
        let mut of_normed = Tensor::zeros_like(&normed);
        for chunk in batch.readouts().chunks(LOGIT_ROWS).map(Chunk::new) {
            let (slopes, probabilities) = self.read_out(&normed, &chunk, slope);
            let of_logits =
                K::score_backward(probabilities, &chunk.temperatures, &chunk.picks, &slopes);
            let (slots, of_rows) =
                (indices(chunk.slots, &self.device), self.head().backward(of_logits));
            of_normed = of_normed.select_assign(0, slots, of_rows, IndexingUpdateOp::Add);
        }
        self.norm.backward(x, of_normed)
    }
}
