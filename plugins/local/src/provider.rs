//! The settings of a local model, and the weights that policies share.

use std::{
    collections::{BTreeMap, HashMap},
    num::NonZeroUsize,
    path::PathBuf,
};

use bevy_ecs::{resource::Resource, world::World};
use inoculate_chat::Chat;
use inoculate_config::{Count, ModelFolder, Placed};
use inoculate_core::Problem;
use inoculate_engine::extend::{Policy, Provider, ResumedDevice};
use inoculate_hub::ModelFiles;
use inoculate_model::{Adapter, Device, Model, ModelError, Sizes};
use inoculate_records::store::Manifest;
use inoculate_remote::{EndpointLimits, VllmSettings};
use serde::Deserialize;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::{checksum, error::problem, policy::LocalPolicy, server::Server, sizes};

/// A model that runs in this process.
#[derive(Deserialize)]
pub struct Local {
    /// A Hugging Face id, or a folder.
    model: Option<ModelFolder>,
    max_tokens: Option<Count<{ 1 << 20 }>>,
    /// 0 is greedy. Training samples at its own temperature.
    temperature: Option<Placed<f32>>,
    /// A folder with a LoRA adapter in PEFT's format.
    adapter: Option<ModelFolder>,
    /// For the chat template, such as `{"enable_thinking": false}`.
    #[serde(default)]
    template_variables: Map<String, Value>,
    /// A vLLM server with the same model, which then writes the replies.
    vllm: Option<VllmSettings>,
}

impl Local {
    /// The model that is used if none is named.
    const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

    /// The id, or the folder as seen from the working directory.
    pub fn source(&self) -> String {
        let Some(model) = &self.model else { return Self::DEFAULT_MODEL.to_owned() };
        match beside(model) {
            folder if folder.is_dir() => folder.display().to_string(),
            _ => model.value.clone(),
        }
    }

    /// The model's sizes, if they are known without a download.
    #[doc(hidden)]
    pub fn sizes(&self) -> Option<Sizes> {
        sizes::of(&self.source())
    }
}

pub fn locate(source: &str) -> Result<ModelFiles, Problem> {
    inoculate_hub::locate(source).map_err(|error| Problem::new(error.is_bad_input(), error))
}

fn beside(path: &Placed<String>) -> PathBuf {
    path.place.source().location().sibling(path).path().to_owned()
}

/// The hub's commit and a hash of the adapter, so that a run is resumed only with the same weights.
fn revision(commit: Option<&str>, adapter: Option<&Adapter>) -> Result<Option<String>, ModelError> {
    let Some(adapter) = adapter else { return Ok(commit.map(str::to_owned)) };
    let hash = adapter
        .values()?
        .iter()
        .fold(Sha256::new(), |so_far, value| so_far.chain_update(value.to_le_bytes()));
    let hash: String = hash.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect();
    Ok(Some(format!("{} with adapter {hash}", commit.unwrap_or("a folder"))))
}

/// The device, and the models that are loaded on it. Policies that name one model share it.
#[derive(Resource, Default)]
pub struct LocalModels {
    /// Where models are loaded from now on. With `Auto`, a resumed run keeps its own device.
    pub device: Device,
    /// How many GPUs share each update. The default is one.
    pub gpus: Option<NonZeroUsize>,
    /// Is told why `Auto` passed over a GPU that this build could have used.
    pub on_warning: Option<fn(&str)>,
    loaded: HashMap<(String, Device), Loaded>,
}

struct Loaded {
    files: ModelFiles,
    model: Model,
    /// For a run's manifest.
    details: BTreeMap<String, String>,
}

impl LocalModels {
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

    fn load(&mut self, source: &str, device: Device) -> Result<&Loaded, Problem> {
        let key = (source.to_owned(), device);
        if !self.loaded.contains_key(&key) {
            let gpus = self.gpus.unwrap_or(NonZeroUsize::MIN);
            device.probe_several(gpus).map_err(problem)?;
            let files = locate(source)?;
            let model = Model::load_replicas(&files.folder, device, gpus).map_err(problem)?;
            let mut details = BTreeMap::from([(Manifest::DEVICE.into(), device.to_string())]);
            if files.revision.is_none() {
                let checksum =
                    checksum::of_folder(&files.folder).map_err(Problem::reading(&files.folder))?;
                details.insert("checksum of the weights".into(), checksum);
            }
            self.loaded.insert(key.clone(), Loaded { files, model, details });
        }
        Ok(&self.loaded[&key])
    }
}

impl Provider for Local {
    fn open(&self, world: &mut World) -> Result<Box<dyn Policy>, Problem> {
        if let Some(temperature) =
            self.temperature.as_ref().filter(|temperature| temperature.value < 0.0)
        {
            return Err(
                Problem::bad_input("a temperature cannot be negative").at(&temperature.place)
            );
        }
        let limits = world.get_resource::<EndpointLimits>().cloned().unwrap_or_default();
        let resumed = world.get_resource::<ResumedDevice>().and_then(|device| device.0.clone());
        let source = self.source();
        let mut models = world.resource_mut::<LocalModels>();
        let device = models.choose_device(resumed)?;
        let at_model = |problem: Problem| {
            self.model.iter().fold(problem, |problem, model| problem.at(&model.place))
        };
        let Loaded { files, model, details } = models.load(&source, device).map_err(at_model)?;
        let chat = Chat::load(&files.folder)
            .and_then(|chat| chat.with_template_variables(&self.template_variables));
        let chat = chat.map_err(|error| at_model(Problem::bad_input(error)))?;
        let load_adapter = |path: &ModelFolder| {
            Adapter::load(model, &beside(path)).map_err(|error| problem(error).at(&path.place))
        };
        let adapter = self.adapter.as_ref().map(load_adapter).transpose()?;

        let revision = revision(files.revision.as_deref(), adapter.as_ref()).map_err(problem)?;
        let server = self.vllm.as_ref().map(|vllm| Server::open(vllm, &source, model, limits));
        let mut policy = LocalPolicy::new(source, revision, model, chat);
        policy.adapter = adapter;
        policy.details = details.clone();
        policy.server = server.transpose()?;
        policy.temperature = self.temperature.as_ref().map_or(0.0, |temperature| temperature.value);
        policy.max_tokens = self.max_tokens.map_or(policy.max_tokens, |limit| limit.0);
        Ok(Box::new(policy))
    }

    fn key_variables(&self) -> Vec<String> {
        self.vllm.iter().map(|vllm| vllm.key_variable().to_owned()).collect()
    }
}
