//! A transformer on a device, behind a trait that hides the back end.

use std::sync::Arc;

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

pub struct OnDevice<K: Kernels>(Arc<Transformer<K>>);

impl<K: Kernels> OnDevice<K> {
    /// Reads the weights onto the `device`, and hides which kernels it uses.
    pub fn load(
        checkpoint: &Checkpoint,
        config: &Config,
        device: DeviceOf<K>,
    ) -> Result<Arc<dyn Network>, ModelError> {
        let source = Source::Stored(checkpoint, &device);
        let network = Self(K::enter(&device, || Transformer::read(&source, config, &device))??);
        network.release_memory()?;
        Ok(Arc::new(network))
    }
}

/// A gradient with its norm and the tokens' scores, in one read-back.
fn read_back<K: Kernels>(adapter: &Adapter, sum: Parameters<K>, scores: Scores<K>) -> Gradient {
    let mut columns = vec![Tensor::cat(scores.rows, 0).reshape([-1, 1])];
    columns.extend(sum.0.iter().cloned().map(K::sums_of_squares));
    let values = download(Tensor::cat(columns, 0));
    let (scored, squares) = values.split_at(Scored::VALUES * scores.places.len());
    Gradient {
        values: adapter.with_resident(sum),
        norm: squares.iter().copied().map(f64::from).sum::<f64>().sqrt(),
        tokens: Scored::all(&scores.places, scored).collect(),
    }
}

impl<K: Kernels> Network for OnDevice<K> {
    fn runner(&self, adapter: Option<&Adapter>) -> Result<Box<dyn Runner>, ModelError> {
        Ok(Box::new(K::enter(&self.0.device, || Adapted::new(&self.0, adapter))??))
    }

    fn gradient(&self, task: &Differentiation, batches: &[Batch]) -> Result<Gradient, ModelError> {
        let device = &self.0.device;
        let mut backward = K::enter(device, || Backward::new(&self.0, task))??;
        let (sum, scores) = K::enter(device, || {
            batches.iter().for_each(|batch| backward.add(batch));
            backward.finish()
        })?;
        K::enter(device, || read_back(task.adapter, sum, scores))
    }

    fn step(
        &self,
        weights: &Adapter,
        moments: Option<[Adapter; 2]>,
        gradient: Adapter,
        factors: Factors,
    ) -> Result<(Adapter, [Adapter; 2]), ModelError> {
        let device = &self.0.device;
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
        K::enter(&self.0.device, || K::Backend::memory_cleanup(&self.0.device))
    }
}
