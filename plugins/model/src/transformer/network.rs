//! A transformer on one or more devices, behind a trait that hides the back end.
//!
//! Training is data-parallel: each device takes some of the batches, and the first sums their
//! gradients and holds the optimiser's state. Sampling uses the first alone.

use std::sync::Arc;
use std::{panic, thread};

use burn::tensor::Tensor;
use burn::tensor::backend::Backend;

use super::backward::{Backward, Scores};
use super::parameters::Parameters;
use super::runner::{Adapted, Runner};
use super::source::Source;
use super::stack::Transformer;
use crate::batch::Batch;
use crate::checkpoint::Checkpoint;
use crate::kernels::adamw::{Factors, State};
use crate::kernels::{Attention, DeviceOf, Kernels, download};
use crate::loss::{Differentiation, Gradient, Scored};
use crate::{Adapter, Config, ModelError};

pub trait Network: Send + Sync {
    fn runner(&self, adapter: Option<&Adapter>) -> Result<Box<dyn Runner>, ModelError>;

    /// The gradient over `batches`, of which there must be at least one.
    fn gradient(&self, task: &Differentiation, batches: &[Batch]) -> Result<Gradient, ModelError>;

    /// The weights and the two moments after a step of AdamW. No moments mean zeros.
    fn step(
        &self,
        weights: &Adapter,
        moments: Option<[Adapter; 2]>,
        gradient: Adapter,
        factors: Factors,
    ) -> Result<(Adapter, [Adapter; 2]), ModelError>;

    /// The bytes of one value in a cache.
    fn cached_bytes(&self) -> usize;

    /// Hands memory that nothing uses back to the devices.
    fn release_memory(&self) -> Result<(), ModelError>;
}

pub struct Replicas<K: Kernels>(Vec<Arc<Transformer<K>>>);

impl<K: Kernels> Replicas<K> {
    /// Reads the weights onto each of the `devices`, and hides which kernels they use.
    pub fn load(
        checkpoint: &Checkpoint,
        config: &Config,
        devices: impl IntoIterator<Item = DeviceOf<K>>,
    ) -> Result<Arc<dyn Network>, ModelError> {
        let read = |device| {
            let source = Source::Stored(checkpoint, &device);
            K::enter(&device, || Transformer::read(&source, config, &device))?
        };
        let replicas = Self(devices.into_iter().map(read).collect::<Result<_, _>>()?);
        replicas.release_memory()?;
        Ok(Arc::new(replicas))
    }

    /// The sum of the replicas' gradients, with its norm and their scores, in one read-back.
    fn gather(&self, adapter: &Adapter, parts: Vec<(Parameters<K>, Scores<K>)>) -> Gradient {
        let device = &self.0[0].device;
        let (mut sum, mut places, mut columns) = (Vec::new(), Vec::new(), Vec::new());
        for (Parameters(part), scores) in parts {
            let mut earlier = sum.into_iter();
            let add =
                |own: Tensor<_, 2>| earlier.next().into_iter().fold(own, |own, sum| sum + own);
            sum = part.into_iter().map(|matrix| matrix.to_device(device)).map(add).collect();
            places.extend(scores.places);
            columns.push(Tensor::cat(scores.rows, 0).to_device(device).reshape([-1, 1]));
        }
        columns.extend(sum.iter().cloned().map(K::sums_of_squares));
        let values = download(Tensor::cat(columns, 0));
        let (scores, squares) = values.split_at(Scored::VALUES * places.len());
        Gradient {
            values: adapter.with_resident(Parameters::<K>(sum)),
            norm: squares.iter().copied().map(f64::from).sum::<f64>().sqrt(),
            tokens: Scored::all(&places, scores).collect(),
        }
    }
}

/// Gives each batch to the replica that has the fewest tokens so far.
fn deal(batches: &[Batch], replicas: usize) -> Vec<Vec<&Batch>> {
    let mut hands = vec![Vec::new(); replicas.min(batches.len())];
    let tokens = |hand: &&mut Vec<&Batch>| hand.iter().map(|batch| batch.tree.len()).sum::<usize>();
    for batch in batches {
        hands.iter_mut().min_by_key(tokens).expect("there is a replica").push(batch);
    }
    hands
}

impl<K: Kernels> Network for Replicas<K> {
    fn runner(&self, adapter: Option<&Adapter>) -> Result<Box<dyn Runner>, ModelError> {
        Ok(Box::new(K::enter(&self.0[0].device, || Adapted::new(&self.0[0], adapter))??))
    }

    fn gradient(&self, task: &Differentiation, batches: &[Batch]) -> Result<Gradient, ModelError> {
        let hands = deal(batches, self.0.len());
        // On this thread alone, since copies between devices must be issued in one order.
        let start = |replica: &Arc<Transformer<K>>| {
            K::enter(&replica.device, || Backward::new(replica, task))?
        };
        let started: Vec<_> = self.0[..hands.len()].iter().map(start).collect::<Result<_, _>>()?;
        let run = |mut backward: Backward<K>, hand: Vec<&Batch>| {
            K::enter(&backward.device(), || {
                hand.into_iter().for_each(|batch| backward.add(batch));
                backward.finish()
            })
        };
        let parts: Result<Vec<_>, ModelError> = thread::scope(|scope| {
            let mut work = started.into_iter().zip(hands);
            let own = work.next();
            let others = work.map(|(backward, hand)| scope.spawn(move || run(backward, hand)));
            let others = Vec::from_iter(others).into_iter();
            let joined = others
                .map(|other| other.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
            own.map(|(backward, hand)| run(backward, hand)).into_iter().chain(joined).collect()
        });
        let parts = parts?;
        K::enter(&self.0[0].device, || self.gather(task.adapter, parts))
    }

    fn step(
        &self,
        weights: &Adapter,
        moments: Option<[Adapter; 2]>,
        gradient: Adapter,
        factors: Factors,
    ) -> Result<(Adapter, [Adapter; 2]), ModelError> {
        let device = &self.0[0].device;
        K::enter(device, || {
            // Each old matrix is freed as its successor is made.
            let take =
                |all: Adapter| Parameters::<K>::of(&all, device).map(|all| all.0.into_iter());
            let mut moments = match moments {
                Some([mean, square]) => Some(take(mean)?.zip(take(square)?)),
                None => None,
            };
            let mut new = [const { Vec::new() }; 3];
            for (weights, gradient) in take(weights.clone())?.zip(take(gradient)?) {
                let zeros = || (gradient.zeros_like(), gradient.zeros_like());
                let (mean, mean_square) =
                    moments.as_mut().and_then(Iterator::next).unwrap_or_else(zeros);
                let State { weights, mean, mean_square } =
                    K::adamw(State { weights, mean, mean_square }, gradient, factors);
                new.iter_mut()
                    .zip([weights, mean, mean_square])
                    .for_each(|(all, one)| all.push(one));
            }
            let [new, mean, mean_square] =
                new.map(|all| weights.with_resident(Parameters::<K>(all)));
            Ok((new, [mean, mean_square]))
        })?
    }

    fn cached_bytes(&self) -> usize {
        K::Attention::CACHED_BYTES
    }

    fn release_memory(&self) -> Result<(), ModelError> {
        let mut devices = self.0.iter().map(|replica| &replica.device);
        devices.try_for_each(|device| K::enter(device, || K::Backend::memory_cleanup(device)))
    }
}
