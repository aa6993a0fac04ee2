//! Makes, loads and checks adapters for a loaded [`Model`].

use std::path::Path;

use crate::checkpoint::Checkpoint;
use crate::identity::ModelIdentity;
use crate::{Adapter, LoraSettings, Model, ModelError};

impl Adapter {
    /// A fresh adapter, which changes nothing yet: as in PEFT, `A` is random and `B` is zero.
    pub fn new(model: &Model, settings: LoraSettings, seed: u64) -> Result<Self, ModelError> {
        Self::fresh(model.identity(), settings, seed)
    }

    /// A copy of all the weights of `model`, to be trained in their place.
    pub fn all_weights(model: &Model) -> Result<Self, ModelError> {
        Self::of_base(model.identity(), &Checkpoint::open(model.folder())?)
    }

    /// Reads an adapter that this crate or PEFT wrote for `model`. Kinds of layer that it leaves
    /// out start fresh, so they change nothing but can be trained.
    pub fn load(model: &Model, folder: &Path) -> Result<Self, ModelError> {
        Self::load_for(model.identity(), folder)
    }

    /// As [`load`](Self::load), for the model in the folder `base`, whose weights are not loaded.
    pub fn load_for_folder(base: &Path, folder: &Path) -> Result<Self, ModelError> {
        let (checkpoint, config) = Checkpoint::open_with_config(base)?;
        let fingerprint = checkpoint.fingerprint(&config)?;
        Self::load_for(&ModelIdentity { fingerprint, config }, folder)
    }

    /// Checks that the adapter was made for this model.
    pub fn check_fits(&self, model: &Model) -> Result<(), ModelError> {
        self.check_base(model.identity())
    }
}
