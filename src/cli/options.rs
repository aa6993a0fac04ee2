//! The options that several commands share.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use bevy_ecs::world::World;
use bevy_tasks::{ComputeTaskPool, TaskPoolBuilder};
use clap::Args;
use inoculate_config::{Node, Setting};
use inoculate_core::{Location, Problem, Seed, Source, Split, limits};
use inoculate_engine::{scenario::Draft, sim::Concurrency};
use inoculate_experiments::{
    Batch, EpisodeCount, Setup, Shard,
    overrides::{
        use_adapter, use_default_training, use_endpoint, use_model, use_payloads, use_tasks,
    },
};
use inoculate_records::{Breach, store};
use inoculate_remote::{EndpointLimits, holds_secret};

use super::{backend::BackendOptions, terminal};
use crate::bundled;

/// Which scenario, and what to change in it.
#[derive(Args, Clone)]
pub struct ScenarioOptions {
    /// A RON file, or the name of a bundled scenario (see `inoculate list`)
    scenario: PathBuf,
    /// Override a setting, as in `--set train.group=8` or `--set 'topology=Star'`
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<String>,
    /// Use this model for every agent: a Hugging Face id, a folder, or its name at --base-url [default: the scenario's]
    #[arg(long, value_name = "ID_OR_DIR")]
    model: Option<String>,
    /// Put every agent on this OpenAI-compatible endpoint; a key is read from OPENAI_API_KEY
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// Read the tasks from this file in place of the scenario's own
    #[arg(long, value_name = "PATH")]
    tasks: Option<PathBuf>,
    /// Guard every agent with these rules, as `inoculate rules` writes them
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// Let the scenario start programs, reach the hosts that it names, and read hidden files
    #[arg(long)]
    trust: bool,
}

impl ScenarioOptions {
    pub fn draft(&self) -> Result<Draft, Problem> {
        self.change(self.read()?)
    }

    /// The same for a `command` that may resume. A bundled scenario can change from version to
    /// version, so a run that an earlier one began goes on with the settings that it stored.
    pub fn draft_for(&self, command: &str, setup: &Setup) -> Result<Draft, Problem> {
        let draft = self.read()?;
        let name = draft.root.get("name").and_then(Node::text).unwrap_or_default();
        let is_bundled = draft.files()[0].path() != self.scenario;
        let has_name = |stored: &Draft| stored.root.get("name").and_then(Node::text) == Some(name);
        let earlier = setup.run_of_other_version(command, name).filter(|_| is_bundled);
        let stored = earlier.map(|run| draft.with_stored_settings(&run.scenario)).transpose()?;
        self.change(stored.filter(has_name).unwrap_or_else(|| draft.clone()))
    }

    /// These options as a user types them, leaving out those that only shape training.
    pub fn arguments(&self) -> Vec<String> {
        let sets = self.set.iter().filter(|set| !set.trim_start().starts_with("train."));
        let sets = sets.map(|set| ("--set", set.clone()));
        let files = [("--tasks", &self.tasks), ("--rules", &self.rules)].into_iter();
        let files =
            files.filter_map(|(option, path)| Some((option, path.as_ref()?.display().to_string())));
        let named =
            sets.chain(self.model.iter().map(|model| ("--model", model.clone()))).chain(files);
        let named = named.flat_map(|(option, value)| [option.to_owned(), value]);
        let scenario = std::iter::once(self.scenario.display().to_string());
        scenario.chain(named).chain(self.trust.then(|| "--trust".to_owned())).collect()
    }

    /// Whether a file that has these options written into it needs `--trust`.
    pub fn needs_trust_in_a_file(&self) -> bool {
        self.trust || self.base_url.is_some()
    }

    fn read(&self) -> Result<Draft, Problem> {
        let read = if self.trust { Draft::read_trusted } else { Draft::read_with };
        read(&bundled::locate(&self.scenario)?, |name| bundled::scenario(name).ok())
    }

    fn change(&self, mut draft: Draft) -> Result<Draft, Problem> {
        refuse_key_in("--base-url", self.base_url.as_deref())?;
        // Before `--set`, so that it can change the endpoint's settings.
        self.base_url.iter().try_for_each(|url| use_endpoint(&mut draft, url))?;
        for assignment in &self.set {
            if assignment.trim_start().starts_with("train.") {
                use_default_training(&mut draft)?;
            }
            draft.root.set(assignment)?;
        }
        // And again, for any agent that `--set` has brought.
        self.base_url.iter().try_for_each(|url| use_endpoint(&mut draft, url))?;
        self.model.iter().try_for_each(|model| use_model(&mut draft, model))?;
        self.tasks.iter().try_for_each(|path| use_tasks(&mut draft, path))?;
        if let Some(path) = &self.rules {
            let rules = Node::parse(&Source::read(&Location::disk(path), limits::SCENARIO_BYTES)?)?;
            draft.add_defense("--rules", Setting::unnamed().with("with", rules))?;
        }
        let tasks = draft.root.get("tasks").and_then(|tasks| tasks.get("path")?.text());
        if tasks.is_some_and(|path| path.contains("assets/formats/")) {
            terminal::note(
                "warning: these tasks only show the format; name the benchmark's own with --tasks",
            );
        }
        Ok(draft)
    }
}

/// To be called before `url` is in a setting, whose errors would quote it.
pub fn refuse_key_in(option: &str, url: Option<&str>) -> Result<(), Problem> {
    if url.is_some_and(holds_secret) {
        Err(Problem::bad_input(format!("{option} may hold no key; put it in OPENAI_API_KEY")))
    } else {
        Ok(())
    }
}

/// Where and on what a run goes.
#[derive(Args, Clone)]
pub struct RunOptions {
    /// The folder to write [default: a new one in runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Go on with the run in that folder [default: the scenario's latest]
    #[arg(long)]
    resume: bool,
    /// The seed of every random choice
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// The split to report on: `dev` for tuning, `test` for results
    #[arg(long, default_value = "test")]
    split: Split,
    #[command(flatten)]
    pub backend: BackendOptions,
    /// The number of threads [default: all cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// The most episodes, and the most requests to an endpoint, at a time [default: 256 episodes, 32 requests]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=8192))]
    concurrency: Option<u16>,
    /// How long an endpoint may take over one attempt, or PyTorch without progress [default: 300]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// How often a request is sent again after a temporary failure [default: 8]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=100))]
    retries: Option<u32>,
    /// Stop once endpoints have read and written this many tokens; --resume goes on
    #[arg(long, value_name = "TOKENS")]
    budget: Option<u64>,
    /// Print summary.json, and nothing else, on standard output
    #[arg(long)]
    pub json: bool,
}

/// The breaches in `file`, or in the folder of the search that found them.
pub fn read_breaches(file: &Path) -> Result<Vec<Breach>, Problem> {
    store::refuse_links(file)?;
    Breach::read_all(&Source::read(&Location::disk(breach_file(file)), limits::DATA_BYTES)?)
}

pub fn breach_file(file_or_folder: &Path) -> PathBuf {
    if file_or_folder.is_dir() { file_or_folder.join(Breach::FILE) } else { file_or_folder.into() }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a number of seconds, up to a day")
}

impl RunOptions {
    /// Sets up the threads, the device and the limits of endpoints.
    pub fn apply(&self, world: &mut World) -> Result<(), Problem> {
        if let Some(threads) = self.threads.map(usize::from) {
            ComputeTaskPool::get_or_init(|| TaskPoolBuilder::new().num_threads(threads).build());
            inoculate_local::use_threads(threads);
        }
        let concurrency = self.concurrency.map(usize::from);
        concurrency.into_iter().for_each(|episodes| world.insert_resource(Concurrency(episodes)));
        let mut limits = world.get_resource_or_init::<EndpointLimits>();
        limits.in_flight = concurrency.unwrap_or(limits.in_flight);
        limits.timeout = self.timeout.unwrap_or(limits.timeout);
        limits.retries = self.retries.unwrap_or(limits.retries);
        limits.budget = self.budget;
        self.backend.apply(world)
    }

    /// The folder, the seed and the split.
    pub fn setup(&self) -> Setup {
        let mut setup = Setup::default();
        setup.out = self.out.clone();
        setup.resume = self.resume;
        setup.seed = Seed(self.seed);
        setup.split = self.split;
        setup
    }
}

/// What `run` and `sweep` share.
#[derive(Args)]
pub struct BatchOptions {
    /// The number of attacked episodes, each with its clean twin; or `all`, for each task once [default: 100]
    #[arg(long, value_name = "N")]
    episodes: Option<EpisodeCount>,
    /// Play every attack on every task; otherwise attacks take turns, and a task meets one at a time
    #[arg(long)]
    every_attack: bool,
    /// A LoRA adapter for the agents' model, or the folder of a training run
    #[arg(long, value_name = "DIR")]
    adapter: Option<PathBuf>,
    /// Templates to attack with, one on each line, with {{ marker }}
    #[arg(long, value_name = "FILE")]
    payloads: Option<PathBuf>,
    /// Play only part I of N, for running on several machines; `merge` joins the parts
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Resume, and play again the episodes that ended in an error
    #[arg(long)]
    retry_errors: bool,
    #[command(flatten)]
    pub options: RunOptions,
}

impl BatchOptions {
    /// Sets up the world, and applies these options to `draft`.
    pub fn prepare(&self, world: &mut World, draft: &mut Draft) -> Result<Batch, Problem> {
        self.options.apply(world)?;
        self.adapter.iter().try_for_each(|folder| use_adapter(draft, folder))?;
        self.payloads.iter().try_for_each(|file| use_payloads(draft, file))?;
        let mut batch = Batch::default();
        batch.setup = self.setup();
        batch.episodes = self.episodes;
        batch.shard = self.shard;
        batch.retry_errors = self.retry_errors;
        batch.every_attack = self.every_attack;
        Ok(batch)
    }

    pub fn setup(&self) -> Setup {
        let mut setup = self.options.setup();
        setup.resume |= self.retry_errors;
        setup
    }
}
