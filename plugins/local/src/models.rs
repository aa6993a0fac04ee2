//! Where local models run, and what their policies share: loaded weights, and PyTorch's workers.

use std::{
    collections::{BTreeMap, HashMap},
    num::NonZeroUsize,
    time::Duration,
};

use bevy_ecs::resource::Resource;
use inoculate_core::Problem;
use inoculate_hub::ModelFiles;
use inoculate_model::{Device, Model};
use inoculate_records::store::Manifest;
use inoculate_torch::{Launch, Place, Quantization, TorchModel, Workers};

use crate::{backend::Backend, checksum, error::native_problem, native::Native};

/// The device, and the models that are loaded on it. Policies that name one model share it.
#[derive(Resource, Default)]
pub struct LocalModels {
    /// Where models are loaded from now on. With `Auto`, a resumed run keeps its own device.
    pub device: Device,
    /// What computes the models that name no backend.
    pub backend: Backend,
    /// How many workers PyTorch's models are sharded over, each on a GPU. The default is one.
    pub gpus: Option<NonZeroUsize>,
    /// Is told why `Auto` passed over a GPU that this build could have used.
    pub on_warning: Option<fn(&str)>,
    loaded: HashMap<(String, Device), (Origin, Model)>,
    workers: Option<Workers>,
}

/// Where a model is from.
#[derive(Clone)]
pub struct Origin {
    pub files: ModelFiles,
    /// For a run's manifest.
    pub details: BTreeMap<String, String>,
}

pub fn locate(source: &str) -> Result<ModelFiles, Problem> {
    inoculate_hub::locate(source).map_err(|error| Problem::new(error.is_bad_input(), error))
}

impl Origin {
    fn new(files: ModelFiles, backend: Backend, device: (&str, &str)) -> Result<Self, Problem> {
        let details = [device, ("backend", backend.name())];
        let mut details = BTreeMap::from(details.map(|(name, value)| (name.into(), value.into())));
        if files.revision.is_none() {
            let checksum =
                checksum::of_folder(&files.folder).map_err(Problem::reading(&files.folder))?;
            details.insert("checksum of the weights".into(), checksum);
        }
        Ok(Self { files, details })
    }
}

impl LocalModels {
    /// If `torchrun` has started this process, starts its worker. In all processes but the first, this
    /// then waits until the run has ended, and gives `true`: they have nothing else to do.
    pub fn join_torchrun(&mut self, timeout: Duration) -> Result<bool, Problem> {
        let Some(place) = Place::under_torchrun() else { return Ok(false) };
        let launch = self.launch(place, timeout);
        if place == Place::Torchrun(0) {
            self.workers = Some(Workers::start(&launch)?);
        } else {
            Workers::follow(&launch)?;
        }
        Ok(self.workers.is_none())
    }

    fn launch(&self, place: Place, timeout: Duration) -> Launch {
        Launch { place, device: self.device, threads: rayon::current_num_threads(), timeout }
    }

    pub(crate) fn open_torch(
        &mut self,
        source: &str,
        quantize: Option<Quantization>,
        timeout: Duration,
    ) -> Result<(Origin, TorchModel), Problem> {
        let launch = self.launch(self.gpus.map(Place::Here).unwrap_or_default(), timeout);
        let workers = match &self.workers {
            Some(workers) => workers,
            None => self.workers.insert(Workers::start(&launch)?),
        };
        let files = locate(source)?;
        let model = TorchModel::open(workers, &files.folder, quantize)?;
        // Not `Manifest::DEVICE`, which native models take up when a run is resumed.
        Ok((Origin::new(files, Backend::Torch, ("PyTorch device", workers.device()))?, model))
    }

    /// `resumed` is the device of the run that is being resumed.
    pub(crate) fn open_native(
        &mut self,
        source: &str,
        resumed: Option<String>,
    ) -> Result<(Origin, Native), Problem> {
        let device = self.choose_device(resumed)?;
        let key = (source.to_owned(), device);
        if !self.loaded.contains_key(&key) {
            device.probe().map_err(native_problem)?;
            let files = locate(source)?;
            let model = Model::load(&files.folder, device).map_err(native_problem)?;
            let origin =
                Origin::new(files, Backend::Native, (Manifest::DEVICE, &device.to_string()))?;
            self.loaded.insert(key.clone(), (origin, model));
        }
        let (origin, model) = &self.loaded[&key];
        Ok((origin.clone(), Native::new(model)))
    }

    fn choose_device(&mut self, resumed: Option<String>) -> Result<Device, Problem> {
        if self.device != Device::Auto {
            return Ok(self.device);
        }
        if let Some(name) = resumed {
            let device = name.parse().and_then(|device: Device| device.probe().map(|()| device));
            let explain =
                |error| format!("a resumed run keeps the device that it began on; {error}");
            return device.map_err(|error| Problem::bad_input(explain(error)));
        }
        let choice = Device::fastest();
        if let Some(warn) = self.on_warning.take() {
            for reason in &choice.passed_over {
                warn(&format!("warning: {reason}. Using `{}`", choice.device));
            }
        }
        Ok(choice.device)
    }
}
