//! A loaded model, and what can be computed from given tokens: logits, scores and gradients.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use crate::batch::{Batch, Place, Sequence};
use crate::checkpoint::Checkpoint;
use crate::footprint::{BATCH_TOKENS, Sizes};
use crate::identity::ModelIdentity;
use crate::loss::{Derivative, Differentiation, Gradient, Scored};
use crate::transformer::{Network, Runner};
use crate::tree::PrefixTree;
use crate::{Adapter, Config, Device, ModelError, TokenScore};

/// The frozen weights of a language model on a device. Clones share them.
#[derive(Clone)]
pub struct Model {
    identity: ModelIdentity,
    device: Device,
    folder: PathBuf,
    network: Arc<dyn Network>,
}

impl Model {
    /// Loads `config.json` and the safetensors weights from a Hugging Face model folder.
    pub fn load(folder: &Path, device: Device) -> Result<Self, ModelError> {
        let device = device.resolve();
        device.probe()?;
        Self::load_with(folder, device, |checkpoint, config| device.load(checkpoint, config))
    }

    pub(crate) fn load_with(
        folder: &Path,
        device: Device,
        network: impl FnOnce(&Checkpoint, &Config) -> Result<Arc<dyn Network>, ModelError>,
    ) -> Result<Self, ModelError> {
        let (checkpoint, config) = Checkpoint::open_with_config(folder)?;
        let network = network(&checkpoint, &config)?;
        checkpoint.check_all_used()?;
        Ok(Self {
            identity: ModelIdentity { fingerprint: checkpoint.fingerprint(&config)?, config },
            device,
            folder: folder.to_owned(),
            network,
        })
    }

    /// The model's shape.
    pub fn config(&self) -> &Config {
        &self.identity.config
    }

    /// Where the model runs. It is never [`Device::Auto`].
    pub fn device(&self) -> Device {
        self.device
    }

    /// How many distinct tokens to take at once in a gradient of `adapter`, by what is free now.
    pub fn batch_tokens(&self, adapter: &Adapter) -> usize {
        let free = self.device.is_gpu().then(|| self.device.free_memory()).flatten();
        let sizes = Sizes::of(self.config());
        free.map_or(BATCH_TOKENS, |free| sizes.batch_tokens(self.device, adapter.lora(), free))
    }

    /// How large a typical weight is. A step of one size changes a model with small weights more.
    pub fn weight_scale(&self) -> Result<f64, ModelError> {
        Checkpoint::open(&self.folder)?.weight_scale(self.config())
    }

    /// The logits that follow each of `tokens`, row after row. Meant for checks and short texts.
    pub fn logits(
        &self,
        adapter: Option<&Adapter>,
        tokens: &[u32],
    ) -> Result<Vec<f32>, ModelError> {
        let sequence = Sequence { prompt: tokens, completion: &[], temperature: 1.0 };
        sequence.check(self.config().limits()).map_err(ModelError::Invalid)?;
        let mut tree = PrefixTree::default();
        tokens.iter().fold(None, |parent, &token| Some(tree.insert(parent, token).0));
        self.runner(adapter)?.logits(&tree)
    }

    /// Scores every token of every completion, about `batch_tokens` distinct tokens at a time.
    pub fn score(
        &self,
        adapter: Option<&Adapter>,
        sequences: &[Sequence],
        batch_tokens: usize,
    ) -> Result<Vec<Vec<TokenScore>>, ModelError> {
        let batches = Batch::split(sequences, batch_tokens, self.config())?;
        let runner = self.runner(adapter)?;
        let blank = |sequence: &Sequence| vec![TokenScore::default(); sequence.completion.len()];
        let mut scores: Vec<_> = sequences.iter().map(blank).collect();
        for batch in &batches {
            for (place, score) in runner.score(batch)? {
                scores[place.sequence][place.token] = score;
            }
        }
        Ok(scores)
    }

    /// The gradient of a loss that is a sum over completion tokens, laid out as
    /// [`Adapter::values`] is.
    ///
    /// `loss_gradient` is called once for each token, and returns the derivative of the loss with
    /// respect to that token's log-probability. A prefix that sequences share is computed once,
    /// forward and backward. Activations are held for about `batch_tokens` distinct tokens at a
    /// time; for longer sequences, and those that share a long prefix, they are recomputed, layer by layer.
    pub fn gradient(
        &self,
        adapter: &Adapter,
        sequences: &[Sequence],
        batch_tokens: usize,
        loss_gradient: impl FnMut(Place, TokenScore) -> f32 + Send,
    ) -> Result<Vec<f32>, ModelError> {
        let callback = Mutex::new(loss_gradient);
        let callback = |Scored { place, score, .. }| {
            callback.lock().unwrap_or_else(PoisonError::into_inner)(place, score)
        };
        let derivative = Derivative::Callback(&callback);
        let task = Differentiation { adapter, reference: None, batch_tokens, derivative };
        Ok(self.differentiate(&task, sequences)?.values.values()?.to_vec())
    }

    /// As [`gradient`](Self::gradient), but the result stays on the device. With a formula for the
    /// derivative, all that is read back is the tokens' scores and the norm, at once.
    pub fn differentiate(
        &self,
        task: &Differentiation,
        sequences: &[Sequence],
    ) -> Result<Gradient, ModelError> {
        let batches = Batch::split(sequences, task.batch_tokens, self.config())?;
        task.reference
            .into_iter()
            .chain([task.adapter])
            .try_for_each(|one| one.check_fits(self))?;
        task.derivative.check(sequences).map_err(ModelError::Invalid)?;
        if batches.is_empty() {
            let values = task.adapter.with_values(vec![0.0; task.adapter.count()])?;
            return Ok(Gradient { values, norm: 0.0, tokens: Vec::new() });
        }
        self.network.gradient(task, &batches)
    }

    /// The gradient of the completion's log-probability with respect to the prompt's tokens in
    /// `span`, each as a one-hot vector: for each of them, a row over the vocabulary.
    pub fn token_gradient(
        &self,
        adapter: Option<&Adapter>,
        sequence: Sequence,
        span: Range<usize>,
    ) -> Result<Vec<f32>, ModelError> {
        let batches = Batch::split(&[sequence], usize::MAX, self.config())?;
        match batches.first().filter(|_| !span.is_empty() && span.end <= sequence.prompt.len()) {
            Some(batch) => self.runner(adapter)?.token_gradient(batch, span),
            None => Err(ModelError::Invalid(
                "a gradient needs a completion, and a span of the prompt".into(),
            )),
        }
    }

    pub(crate) fn network(&self) -> &dyn Network {
        &*self.network
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn identity(&self) -> &ModelIdentity {
        &self.identity
    }

    pub(crate) fn runner(&self, adapter: Option<&Adapter>) -> Result<Box<dyn Runner>, ModelError> {
        adapter.map_or(Ok(()), |adapter| adapter.check_base(&self.identity))?;
        self.network.runner(adapter)
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Model");
        fields.field("config", self.config()).field("device", &self.device).finish_non_exhaustive()
    }
}
