//! An adapter's weights as one flat list, and where each tensor lies in it.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::settings::LoraSettings;
use super::values::{Resident, Values};
use crate::checkpoint::TEXT_PART;
use crate::config::Projection;
use crate::identity::ModelIdentity;
use crate::{Config, ModelError};

/// An immutable set of trained weights for one model. Clones share them.
#[derive(Clone)]
pub struct Adapter {
    pub(super) layout: Arc<Layout>,
    pub(super) values: Arc<Values>,
}

pub(super) struct Layout {
    /// `None` if the adapter holds all of the model's weights.
    pub settings: Option<LoraSettings>,
    pub base: ModelIdentity,
    /// By layer, then in the order of the block's projections.
    pub pairs: Vec<Pair>,
    pub tensors: Vec<Named>,
}

/// A tensor's name, its shape, and its place among an adapter's values.
type Named = (String, Vec<usize>, Range<usize>);

/// Where one projection's matrices lie among an adapter's values.
pub(crate) struct Pair {
    pub(super) layer: usize,
    pub(super) projection: Projection,
    /// `[rank, inputs]`
    pub a: Range<usize>,
    /// `[outputs, rank]`
    pub b: Range<usize>,
}

impl Adapter {
    /// LoRA matrices for `base`, with a random `A` and a zero `B`.
    pub(crate) fn fresh(
        base: &ModelIdentity,
        settings: LoraSettings,
        seed: u64,
    ) -> Result<Self, ModelError> {
        settings.check()?;
        let config = &base.config;
        let mut first_values = settings.first_values(seed);
        let (mut values, mut pairs) = (Vec::new(), Vec::new());
        for layer in 0..config.layers {
            for projection in config.layout.projections() {
                let [outputs, inputs] = config.shape(projection);
                let a = values.len()..values.len() + settings.rank * inputs;
                let b = a.end..a.end + outputs * settings.rank;
                values.extend(first_values(inputs));
                values.resize(b.end, 0.0);
                pairs.push(Pair { layer, projection, a, b });
            }
        }
        let tensors = pairs.iter().flat_map(|pair| pair.matrices(config, settings.rank)).collect();
        let layout = Layout { settings: Some(settings), base: base.clone(), pairs, tensors };
        Ok(Self { layout: Arc::new(layout), values: Values::new(values).into() })
    }

    /// The adapter's rank and strength, unless it holds all the weights.
    pub fn lora(&self) -> Option<LoraSettings> {
        self.layout.settings
    }

    /// All weights, end to end. After a step on a GPU, the first call reads them back.
    pub fn values(&self) -> Result<&[f32], ModelError> {
        self.values.on_host()
    }

    /// The name that PEFT or `transformers` gives each tensor, its shape, and its place in
    /// [`Self::values`].
    pub fn tensors(&self) -> impl Iterator<Item = (String, Vec<usize>, Range<usize>)> {
        self.layout.tensors.iter().cloned()
    }

    pub(crate) fn views(
        &self,
    ) -> Result<impl Iterator<Item = (String, Vec<usize>, &[f32])>, ModelError> {
        let values = self.values()?;
        Ok(self.tensors().map(|(name, shape, place)| (name, shape, &values[place])))
    }

    /// An adapter of the same shape with other weights.
    pub fn with_values(&self, values: Vec<f32>) -> Result<Self, ModelError> {
        let (given, needed) = (values.len(), self.count());
        if given != needed {
            return Err(ModelError::Invalid(format!("an adapter of {needed} weights got {given}")));
        }
        Ok(Self { layout: self.layout.clone(), values: Values::new(values).into() })
    }

    /// The same, with weights that are on a device.
    pub(crate) fn with_resident(&self, values: impl Resident) -> Self {
        let values = Values { resident: Some(Box::new(values)), ..Values::default() };
        Self { layout: self.layout.clone(), values: values.into() }
    }

    pub(crate) fn resident(&self) -> Option<&dyn Resident> {
        self.values.resident.as_deref()
    }

    pub(crate) fn is_the_base(&self) -> bool {
        self.values.are_the_base
    }

    /// How many weights it has.
    pub fn count(&self) -> usize {
        self.layout.tensors.last().map_or(0, |(.., place)| place.end)
    }

    /// Whether one is a clone of the other. Since weights never change, whatever was computed with
    /// one then holds for the other.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.values, &other.values)
    }

    /// Describes the base model and the settings, which together fix the layout of [`Self::values`].
    pub fn signature(&self) -> String {
        let describe = |LoraSettings { rank, alpha }| format!("rank {rank} and alpha {alpha}");
        let what = self.lora().map_or("all weights".into(), describe);
        format!("{what} on model {}", self.fingerprint())
    }

    pub(crate) fn check_base(&self, base: &ModelIdentity) -> Result<(), ModelError> {
        if self.layout.base == *base {
            Ok(())
        } else {
            Err(ModelError::Invalid("the adapter was made for another model".into()))
        }
    }

    pub(super) fn fingerprint(&self) -> String {
        format!("{:016x}", self.layout.base.fingerprint)
    }
}

impl Pair {
    pub(super) fn matrices(&self, config: &Config, rank: usize) -> [Named; 2] {
        let ([outputs, inputs], path) =
            (config.shape(self.projection), self.projection.path(self.layer));
        let path = if config.is_text_part { path.replacen("model.", TEXT_PART, 1) } else { path };
        let name = |matrix| format!("base_model.model.{path}.lora_{matrix}.weight");
        [("A", vec![rank, inputs], &self.a), ("B", vec![outputs, rank], &self.b)]
            .map(|(matrix, shape, place)| (name(matrix), shape, place.clone()))
    }
}

impl fmt::Debug for Adapter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Adapter").field("lora", &self.lora()).finish_non_exhaustive()
    }
}
