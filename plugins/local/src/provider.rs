//! The settings of a local model.

use std::path::PathBuf;

use bevy_ecs::world::World;
use inoculate_chat::Chat;
use inoculate_config::{Count, ModelFolder, Placed};
use inoculate_core::Problem;
use inoculate_engine::extend::{Policy, Provider, ResumedDevice};
use inoculate_model::{Adapter, Sizes};
use inoculate_remote::{EndpointLimits, VllmSettings};
use inoculate_torch::Quantization;
use serde::Deserialize;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::{
    backend::{Backend, NamedBackend},
    checksum,
    engine::Engine,
    error::problem,
    models::{LocalModels, Origin},
    policy::LocalPolicy,
    server::Server,
    sizes,
};

/// A model whose weights are on this machine.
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
    /// What computes it. `None` means that of `--backend`.
    backend: Option<NamedBackend>,
    /// How PyTorch stores its frozen weights.
    quantize: Option<Placed<Quantization>>,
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

    fn at_model(&self, problem: Problem) -> Problem {
        self.model.iter().fold(problem, |problem, model| problem.at(&model.place))
    }

    /// `identify` tells an adapter from any other, given the folder that it is from.
    fn policy<E: Engine>(
        &self,
        opened: Result<(Origin, E), Problem>,
        limits: EndpointLimits,
        identify: impl Fn(&E::Adapter, PathBuf) -> Result<String, Problem>,
    ) -> Result<Box<dyn Policy>, Problem> {
        let (Origin { files, details }, engine) =
            opened.map_err(|problem| self.at_model(problem))?;
        let chat = Chat::load(&files.folder)
            .and_then(|chat| chat.with_template_variables(&self.template_variables));
        let chat = chat.map_err(|error| self.at_model(Problem::bad_input(error)))?;
        let mut policy = LocalPolicy::new(self.source(), engine, chat);
        policy.revision = files.revision;
        if let Some(path) = &self.adapter {
            let adapter = policy.engine().load_adapter(&beside(path));
            let adapter = adapter.map_err(|problem| problem.at(&path.place))?;
            // So that a run is resumed only with the same weights.
            let base = policy.revision.as_deref().unwrap_or("a folder");
            policy.revision =
                Some(format!("{base} with adapter {}", identify(&adapter, beside(path))?));
            policy.adapter = Some(adapter);
        }
        let server = self.vllm.as_ref().map(|vllm| Server::open(vllm, &self.source(), limits));
        policy.server = server.transpose()?;
        policy.details = details;
        policy.temperature = self.temperature.as_ref().map_or(0.0, |temperature| temperature.value);
        policy.max_tokens = self.max_tokens.map_or(policy.max_tokens, |limit| limit.0);
        Ok(Box::new(policy))
    }
}

fn beside(path: &Placed<String>) -> PathBuf {
    path.place.source().location().sibling(path).path().to_owned()
}

fn hash(adapter: &Adapter) -> Result<String, Problem> {
    let values = adapter.values().map_err(problem)?.iter();
    let hash = values.fold(Sha256::new(), |so_far, value| so_far.chain_update(value.to_le_bytes()));
    Ok(hash.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect())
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
        match (self.backend.map_or(models.backend, |named| named.0), &self.quantize) {
            (Backend::Native, None) => {
                self.policy(models.open_native(&source, resumed), limits, |adapter, _| {
                    hash(adapter)
                })
            }
            (Backend::Native, Some(quantize)) => {
                Err(Problem::bad_input("`quantize` needs `--backend torch`").at(&quantize.place))
            }
            (Backend::Torch, quantize) => {
                let quantize = quantize.as_ref().map(|quantize| quantize.value);
                let opened = models.open_torch(&source, quantize, limits.timeout);
                self.policy(opened, limits, |_, folder| {
                    checksum::of_folder(&folder).map_err(Problem::reading(&folder))
                })
            }
        }
    }

    fn key_variables(&self) -> Vec<String> {
        self.vllm.iter().map(|vllm| vllm.key_variable().to_owned()).collect()
    }
}
