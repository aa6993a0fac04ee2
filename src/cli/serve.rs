//! `inoculate serve`.

use std::{
    net::{IpAddr, SocketAddr},
    path::{Path, PathBuf},
};

use bevy_ecs::world::World;
use clap::Args;
use inoculate_config::Setting;
use inoculate_core::{Problem, Seed};
use inoculate_engine::extend::Provider;
use inoculate_experiments::overrides::main_adapter;
use inoculate_local::{Device, Local, LocalModels, base_model, edits::LocalSettings};
use inoculate_proxy::Endpoint;

use super::terminal;

const KEY: &str = "INOCULATE_API_KEY";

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
    /// The address to listen at
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    host: IpAddr,
    /// The port, or 0 for any that is free
    #[arg(long, value_name = "N", default_value_t = 8000)]
    port: u16,
    /// The most tokens in a reply, unless the request says
    #[arg(long, value_name = "N", default_value_t = 512)]
    max_tokens: u32,
    /// Where the model runs: auto (the fastest that works), cpu, cpu-bf16, cuda or wgpu
    #[arg(long, default_value = "auto")]
    device: Device,
    /// The number of threads [default: all cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

impl Serve {
    pub fn execute(self, world: &mut World) -> Result<(), Problem> {
        let adapter = self.run.or(self.adapter).map(|folder| main_adapter(&folder));
        let model = match (self.model, &adapter) {
            (Some(model), _) => model,
            (None, adapter) => base_model(adapter.as_deref().unwrap_or(Path::new(".")))?,
        };
        let key = std::env::var(KEY).ok().filter(|key| !key.is_empty());
        if key.is_none() && !self.host.is_loopback() {
            return Err(Problem::bad_input(format!(
                "other machines can reach {}; set a key in {KEY}",
                self.host
            )));
        }
        let endpoint = Endpoint::bind(SocketAddr::new(self.host, self.port), key, &model)?;

        self.threads.into_iter().for_each(|threads| inoculate_local::use_threads(threads.into()));
        world.get_resource_or_init::<LocalModels>().device = self.device;
        let settings = LocalSettings {
            model: Some(&model),
            adapter: adapter.as_deref(),
            max_tokens: Some(self.max_tokens.into()),
            temperature: None,
        };
        let mut policy = Setting::from(settings).into_node("serve").to::<Local>()?.open(world)?;
        let address = endpoint.address();
        terminal::show(format!(
            "Serving {model}. Start your program with:\n  OPENAI_BASE_URL=http://{address}/v1\n  ANTHROPIC_BASE_URL=http://{address}"
        ))?;
        endpoint.serve(&mut *policy, Seed(0))
    }
}
