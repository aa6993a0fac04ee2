//! Sends the requests for one model to another, or changes how they are sampled.

use inoculate_config::ModelName;
use inoculate_core::chat::Sampling;

use crate::request::Party;

/// A change to the requests for one model. Of a job's overrides, the first that applies is used.
#[derive(Clone, Debug)]
pub struct Override {
    pub(super) model: ModelName,
    pub(super) parties: fn(Party) -> bool,
    pub(super) answered_by: ModelName,
    pub(super) sampling: Sampling,
}

impl Override {
    /// `model` samples with these settings.
    pub fn sampling(model: &ModelName, sampling: Sampling) -> Self {
        Self { model: model.clone(), parties: |_| true, answered_by: model.clone(), sampling }
    }

    /// `substitute` answers what these `parties` ask of `model`.
    pub fn substitute(
        model: &ModelName,
        substitute: &ModelName,
        parties: fn(Party) -> bool,
    ) -> Self {
        let model = model.clone();
        let answered_by = substitute.clone();
        Self { model, parties, answered_by, sampling: Sampling::default() }
    }
}
