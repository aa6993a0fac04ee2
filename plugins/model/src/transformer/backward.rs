//! Sums the gradient of a loss over batches, on one device.

use std::sync::Arc;

use burn::tensor::{DType, IndexingUpdateOp, Tensor, s};

use super::block::Trace;
use super::chunk::Chunk;
use super::lora::{self, LoraGradient, PerLinear};
use super::parameters::Parameters;
use super::runner::Adapted;
use super::stack::Transformer;
use super::sums::WeightSums;
use crate::ModelError;
use crate::batch::{Batch, Place};
use crate::checkpoint::EMBEDDING;
use crate::kernels::{Kernels, Matrix, Weight, download, indices, scaled, upload};
use crate::loss::{Derivative, Differentiation, Scored};

pub struct Backward<'a, K: Kernels> {
    task: &'a Differentiation<'a>,
    policy: Adapted<K>,
    reference: Option<Adapted<K>>,
    /// For each block.
    lora_sums: Vec<PerLinear<Option<LoraGradient<K>>>>,
    sums: WeightSums<K>,
    scores: Scores<K>,
}

/// Every token that was scored. A row is its log-probability, its entropy, and the reference's
/// log-probability.
pub struct Scores<K: Kernels> {
    pub places: Vec<Place>,
    pub rows: Vec<Matrix<K>>,
}

/// What is kept of a block's forward pass until its backward pass.
enum Kept<K: Kernels> {
    Input(Matrix<K>),
    Trace(Box<Trace<K>>),
}

impl<'a, K: Kernels> Backward<'a, K> {
    pub fn new(base: &Arc<Transformer<K>>, task: &'a Differentiation) -> Result<Self, ModelError> {
        Ok(Self {
            task,
            policy: Adapted::new(base, Some(task.adapter))?,
            reference: task.reference.map(|other| Adapted::new(base, Some(other))).transpose()?,
            lora_sums: base.blocks.iter().map(|_| Default::default()).collect(),
            sums: WeightSums::new(task.adapter.lora().is_none()),
            scores: Scores { places: Vec::new(), rows: Vec::new() },
        })
    }

    pub fn add(&mut self, batch: &Batch) {
        let (model, tree, chunks) =
            (self.policy.model.clone(), &batch.tree, Chunk::all::<K>(batch));
        let reference = self.reference.as_ref().map(|reference| reference.scores(tree, &chunks));
        let kept_layers = batch.kept_layers(model.blocks.len(), self.task.batch_tokens);

        let (mut stream, rows) = model.embed(tree, &Vec::from_iter(0..tree.len()));
        let mut kept = Vec::new();
        for (layer, block) in model.blocks.iter().enumerate() {
            let (lora, next_norm) = (self.policy.loras.get(layer), model.norm_after(layer));
            // The last blocks keep theirs, which are freed before any others are computed again.
            if layer + kept_layers < model.blocks.len() {
                kept.push(Kept::Input(stream.values.clone()));
                stream = block.infer(stream, &rows, lora, None, next_norm);
            } else {
                let trace;
                (stream, trace) = block.forward(stream, &rows, lora, next_norm);
                kept.push(Kept::Trace(Box::new(trace)));
            }
        }

        let grad_normed = self.through_head(stream.input, chunks, reference);
        let mut gradient = model.norm.backward(stream.values, grad_normed, &mut self.sums);
        for (layer, kept) in kept.into_iter().enumerate().rev() {
            let (block, lora) = (&model.blocks[layer], self.policy.loras.get(layer));
            let trace = match kept {
                Kept::Input(input) => block.forward(block.enter(input), &rows, lora, None).1,
                Kept::Trace(trace) => *trace,
            };
            let lora_sums = &mut self.lora_sums[layer];
            gradient = block.backward(trace, gradient, &rows, lora, lora_sums, &mut self.sums);
        }
        let tokens = (0..tree.len()).map(|slot| tree.node(slot).token as usize);
        let gradient = scaled(gradient, model.config.multipliers.embedding);
        self.sums.add_lookup(EMBEDDING, model.config.vocab_size, tokens.collect(), &gradient);
    }

    /// The gradient and the scores. At least one batch must have been added.
    pub fn finish(self) -> (Parameters<K>, Scores<K>) {
        let filled = |block: PerLinear<Option<_>>| block.map(|sum| sum.expect("a batch was added"));
        let gradient = match self.task.adapter.lora() {
            Some(lora) => {
                let sums = self.lora_sums.into_iter().map(filled).collect();
                lora::unfuse(sums, &self.policy.model.config, lora)
            }
            None => self.sums.into_parameters(self.task.adapter),
        };
        (gradient, self.scores)
    }

    /// The gradient of the head's input.
    fn through_head(
        &mut self,
        normed: Matrix<K>,
        chunks: Vec<Chunk>,
        reference: Option<Vec<Matrix<K>>>,
    ) -> Matrix<K> {
        let model = &self.policy.model;
        let mut gradient = Tensor::zeros(normed.dims(), &model.device);
        for (index, chunk) in chunks.into_iter().enumerate() {
            let rows = chunk.rows_of::<K>(&normed);
            let (own, probabilities) = chunk.score::<K>(model.head(), rows.clone());
            let other = reference.as_ref().map_or(&own, |all| &all[index]).clone().slice(s![.., 0]);
            let scores = Tensor::cat(vec![own, other], 1);
            let derivatives =
                derivatives::<K>(&self.task.derivative, &chunk.places, scores.clone());
            let grad_logits =
                K::score_backward(probabilities, &chunk.temperatures, &chunk.picks, derivatives);
            self.sums.add_product(&[model.head_name().to_owned()], &grad_logits, &rows);
            let grad_rows = model.head().backward(grad_logits).cast(DType::F32);
            let slots = indices(chunk.slots, &model.device);
            gradient = gradient.select_assign(0, slots, grad_rows, IndexingUpdateOp::Add);
            self.scores.places.extend(chunk.places);
            self.scores.rows.push(scores);
        }
        gradient
    }
}

/// The derivative of the loss with respect to each log-probability, as a column.
fn derivatives<K: Kernels>(of: &Derivative, places: &[Place], scores: Matrix<K>) -> Matrix<K> {
    match of {
        Derivative::Formula(formula, targets) => formula.derivatives(targets, places, scores),
        Derivative::Callback(callback) => {
            let (device, values) = (scores.device(), download(scores));
            upload(Scored::all(places, &values).map(callback).collect(), [places.len(), 1], &device)
        }
    }
}
