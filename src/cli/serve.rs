//! `inoculate serve`.

use std::{
    net::Ipv4Addr,
    path::{Path, PathBuf},
};

use bevy_ecs::world::World;
use clap::Args;
use inoculate_config::Setting;
use inoculate_core::Problem;
use inoculate_engine::extend::{Provider, Registry};
use inoculate_experiments::overrides::main_adapter;
use inoculate_local::{Local, base_model, edits::LocalSettings};
use inoculate_proxy::{Endpoint, KEY_VARIABLE};

use super::{
    backend::BackendOptions,
    gateway::{self, Address, Running},
    terminal,
};

/// Offer a local model, with its adapter, over OpenAI's and Anthropic's APIs
#[derive(Args)]
#[command(after_help = "Examples:
  inoculate serve runs/team-train-1
  inoculate serve --model HuggingFaceTB/SmolLM2-135M-Instruct --port 8080

If INOCULATE_API_KEY is set, requests must have that key. A --host that other machines can reach needs it.")]
pub struct Serve {
    /// A training run's folder, or an adapter's
    #[arg(required_unless_present_any = ["model", "adapter"])]
    run: Option<PathBuf>,
    /// The same, as `run` and `attack` take it
    #[arg(long, value_name = "DIR", conflicts_with = "run")]
    adapter: Option<PathBuf>,
    /// The base model: a Hugging Face id or a folder [default: the one that the adapter names]
    #[arg(long, value_name = "ID_OR_DIR")]
    model: Option<String>,
    #[command(flatten)]
    address: Address,
    /// Enforce these rules, or a tuned team's defenses, in front of the model
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// The most tokens in a reply, unless the request says
    #[arg(long, value_name = "N", default_value_t = 512)]
    max_tokens: u32,
    #[command(flatten)]
    backend: BackendOptions,
    /// The number of threads [default: all cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

impl Serve {
    pub fn execute(self, world: &mut World) -> Result<(), Problem> {
        self.threads.into_iter().for_each(|threads| inoculate_local::use_threads(threads.into()));
        self.backend.apply(world)?;
        let adapter = self.run.or(self.adapter).map(|folder| main_adapter(&folder));
        let model = match (self.model, &adapter) {
            (Some(model), _) => model,
            (None, adapter) => base_model(adapter.as_deref().unwrap_or(Path::new(".")))?,
        };
        // Behind rules, the model has a port and a key of its own, so that no client can pass them by.
        let (address, key) = match self.rules {
            Some(_) => ((Ipv4Addr::LOCALHOST, 0).into(), Some(inoculate_proxy::fresh_key()?)),
            None => (self.address.socket(), gateway::key_in(KEY_VARIABLE)),
        };
        let mut endpoint = Endpoint::bind(address, key.clone(), &model)?;
        let settings =
            gateway::settings(self.address.socket(), format!("http://{}", endpoint.address()), key);
        let guard = self
            .rules
            .map(|file| Running::start(file, world.resource::<Registry>().clone(), settings))
            .transpose()?;

        let settings = LocalSettings {
            model: Some(&model),
            adapter: adapter.as_deref(),
            max_tokens: Some(self.max_tokens.into()),
            temperature: None,
        };
        let mut policy = Setting::from(settings).into_node("serve").to::<Local>()?.open(world)?;
        let address = guard.as_ref().map_or(endpoint.address(), |guard| guard.gateway.address());
        terminal::show(format!("Serving {model}. {}", gateway::how_to_connect(address)))?;
        if let Some(guard) = guard {
            std::thread::spawn(|| std::process::exit(guard.until_signal().is_err().into()));
        }
        inoculate_local::serve(&mut *policy, &mut endpoint)
    }
}
