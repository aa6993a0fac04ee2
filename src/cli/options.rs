//! The options that several commands share.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use bevy_ecs::world::World;
use bevy_tasks::{ComputeTaskPool, TaskPoolBuilder};
use clap::Args;
use inoculate_engine::{
    Problem, Scenario, Split,
    config::Registry,
    scenario::Draft,
    sim::{Concurrency, rehearse},
    store::{Manifest, RunFolder},
};
use inoculate_local::{Device, LocalModels};
use inoculate_remote::EndpointLimits;

use super::{
    overrides::{use_endpoint, use_model, use_tasks},
    terminal,
};
use crate::bundled;

/// Which scenario, and what to change in it.
#[derive(Args, Clone)]
pub struct ScenarioOptions {
    /// A RON file, or the name of a bundled scenario (see `inoculate list`)
    scenario: PathBuf,
    /// Override a setting, as in `--set train.group=8` or `--set 'topology=Star'`
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<String>,
    /// Use this model for every agent: a Hugging Face id, a folder, or its name at --base-url
    #[arg(long, value_name = "ID_OR_DIR")]
    model: Option<String>,
    /// Put every agent on this OpenAI-compatible endpoint; a key is read from OPENAI_API_KEY
    #[arg(long, value_name = "URL", requires = "model")]
    base_url: Option<String>,
    /// Read the tasks from this file in place of the scenario's own
    #[arg(long, value_name = "PATH")]
    tasks: Option<PathBuf>,
    /// Let the scenario start programs and reach the hosts that it names
    #[arg(long)]
    trust: bool,
}

impl ScenarioOptions {
    pub fn draft(&self) -> Result<Draft, Problem> {
        let mut draft = Draft::read_with(&bundled::locate(&self.scenario)?, |name| {
            bundled::scenario(name).ok()
        })?;
        draft.trusted = self.trust;
        // Before `--set`, so that it can change the endpoint's settings.
        self.base_url.iter().try_for_each(|url| use_endpoint(&mut draft, url))?;
        for assignment in &self.set {
            draft.root.set(assignment)?;
        }
        // And again, for any agent that `--set` has brought.
        self.base_url.iter().try_for_each(|url| use_endpoint(&mut draft, url))?;
        self.model.iter().try_for_each(|model| use_model(&mut draft, model))?;
        self.tasks.iter().try_for_each(|path| use_tasks(&mut draft, path))?;
        let tasks = draft.root.get("tasks").and_then(|tasks| tasks.get("path")?.text());
        if tasks.is_some_and(|path| path.contains("assets/formats/")) {
            terminal::note(
                "warning: these tasks only show the format; name the benchmark's own with --tasks",
            );
        }
        Ok(draft)
    }
}

/// Loads one split, and tries it with stand-ins for its models.
pub fn load(world: &mut World, draft: &Draft, split: Split) -> Result<Arc<Scenario>, Problem> {
    let scenario = Arc::new(draft.load(world.resource::<Registry>(), split)?);
    rehearse(world, &scenario)?;
    Ok(scenario)
}

/// Where and on what a run goes.
#[derive(Args, Clone)]
pub struct RunOptions {
    /// The folder to write [default: a new one in runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Go on with the run in that folder [default: the scenario's latest]
    #[arg(long)]
    pub resume: bool,
    /// The seed of every random choice
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// The split to report on: `dev` for tuning, `test` for results
    #[arg(long, default_value = "test")]
    pub split: Split,
    /// Where local models run: cpu, cpu-bf16, cuda or wgpu
    #[arg(long, default_value = "cpu")]
    device: Device,
    /// The number of threads [default: all cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// The most live episodes, and requests in flight to an endpoint [default: 256 and 32]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=8192))]
    concurrency: Option<u16>,
    /// How long an endpoint may take over one attempt [default: 300]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// How often a request is sent again after a passing failure [default: 8]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=100))]
    retries: Option<u32>,
    /// Stop, resumably, once endpoints have read and written this many tokens
    #[arg(long, value_name = "TOKENS")]
    budget: Option<u64>,
    /// Print summary.json, and nothing else, on standard output
    #[arg(long)]
    pub json: bool,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|it| (0.001..=86_400.0).contains(it));
    seconds.map(Duration::from_secs_f64).ok_or("expected a number of seconds, up to a day")
}

impl RunOptions {
    /// Sets up the threads, the device and the limits of endpoints.
    pub fn apply(&self, world: &mut World) -> Result<(), Problem> {
        self.device.probe().map_err(inoculate_local::problem)?;
        world.get_resource_or_init::<LocalModels>().device = self.device;
        if let Some(threads) = self.threads.map(usize::from) {
            ComputeTaskPool::get_or_init(|| TaskPoolBuilder::new().num_threads(threads).build());
            inoculate_local::use_threads(threads);
        }
        let concurrency = self.concurrency.map(usize::from);
        concurrency.into_iter().for_each(|episodes| world.insert_resource(Concurrency(episodes)));
        let mut limits = world.get_resource_or_init::<EndpointLimits>();
        limits.in_flight = concurrency.unwrap_or(limits.in_flight);
        limits.timeout = self.timeout.unwrap_or(limits.timeout);
        (limits.retries, limits.budget) = (self.retries.unwrap_or(limits.retries), self.budget);
        Ok(())
    }

    /// Adds the `command`, and these options as far as they shape its result.
    pub fn describe(&self, command: &str, manifest: Manifest) -> Manifest {
        manifest.with("command", command).with("seed", self.seed).with("split", self.split.name())
    }

    /// The folder for this `command` on `scenario`, if it may be written.
    pub fn folder(&self, command: &str, scenario: &Scenario) -> Result<PathBuf, Problem> {
        let name =
            scenario.name().chars().take(60).map(|c| if c.is_alphanumeric() { c } else { '-' });
        let name: String = name.collect();
        let (runs, prefix) = (Path::new("runs"), format!("{name}-{command}-"));
        let default = || {
            let names = fs::read_dir(runs).into_iter().flatten().flatten().map(|it| it.file_name());
            let numbers = names.filter_map(|it| it.to_str()?.strip_prefix(&prefix)?.parse().ok());
            let latest = u64::from(numbers.max().unwrap_or(0_u32));
            runs.join(format!("{prefix}{}", if self.resume { latest.max(1) } else { latest + 1 }))
        };
        let folder = self.out.clone().unwrap_or_else(default);
        if self.resume && !folder.exists() {
            terminal::note(format!("There is no run in {}, so a new one begins", folder.display()));
        }
        RunFolder::check(&folder, self.resume).map(|()| folder)
    }
}
