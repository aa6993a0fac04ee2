//! The options that several commands share, and how they change a scenario.

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
    sync::Arc,
};

use bevy_ecs::world::World;
use bevy_tasks::{ComputeTaskPool, TaskPoolBuilder};
use clap::Args;
use inoculate_engine::{
    Problem, Scenario, Split,
    config::{Node, Registry},
    scenario::Draft,
    sim::{Concurrency, rehearse},
    store::{Manifest, RunFolder},
};
use inoculate_local::{Device, LocalModels};

use super::terminal;
use crate::bundled;

/// Which scenario, and what to change in it.
#[derive(Args, Clone)]
pub struct ScenarioOptions {
    /// A RON file, or the name of a bundled scenario (see `inoculate list`)
    scenario: PathBuf,
    /// Override a setting, as in `--set train.group=8` or `--set 'topology=Star'`
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<String>,
    /// Use this Hugging Face id or folder for every agent
    #[arg(long, value_name = "ID_OR_DIR")]
    model: Option<String>,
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
        for assignment in &self.set {
            draft.root.set(assignment)?;
        }
        self.model.iter().try_for_each(|model| use_model(&mut draft, model))?;
        Ok(draft)
    }
}

pub fn use_model(draft: &mut Draft, model: &str) -> Result<(), Problem> {
    for (name, kind) in team_models(draft) {
        if kind != "Local" {
            draft.root.set(&format!("models.{name}=Local"))?;
        }
        draft.root.set_by("--model", &format!("models.{name}.model={}", Node::quote(model)))?;
    }
    Ok(())
}

pub fn quoted(path: &Path) -> String {
    Node::quote(&path.to_string_lossy())
}

pub fn use_adapter(draft: &mut Draft, folder: &Path) -> Result<(), Problem> {
    let local: Vec<_> =
        team_models(draft).into_iter().filter(|(_, kind)| kind == "Local").collect();
    if local.is_empty() {
        return Err(Problem::bad_input(
            "--adapter needs agents on a `Local` model, and this scenario has none",
        ));
    }
    for (name, _) in local {
        let within =
            [folder.join("adapters").join(&name), folder.join(&name), folder.join("adapter")];
        let found = within.iter().find(|it| it.join("adapter_config.json").is_file());
        let adapter = quoted(found.map_or(folder, PathBuf::as_path));
        draft.root.set_by("--adapter", &format!("models.{name}.adapter={adapter}"))?;
    }
    Ok(())
}

/// The name and the kind of each model that an agent uses.
pub fn team_models(draft: &Draft) -> Vec<(String, String)> {
    let (Some(models), Some(agents)) = (draft.root.get("models"), draft.root.get("agents")) else {
        return Vec::new();
    };
    let is_used = |name: &&str| {
        agents.items().iter().any(|it| it.get("model").is_none_or(|it| it.text() == Some(name)))
    };
    let with_kind = |name: &str| Some((name.to_owned(), models.get(name)?.name()?.to_owned()));
    models.keys().filter(is_used).filter_map(with_kind).collect()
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
    /// Where local models run: cpu, cuda or wgpu
    #[arg(long, default_value = "cpu")]
    device: Device,
    /// The number of threads [default: all cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// The most episodes that are live at once [default: 256]
    #[arg(long, value_name = "N")]
    concurrency: Option<NonZeroUsize>,
    /// Print summary.json, and nothing else, on standard output
    #[arg(long)]
    pub json: bool,
}

impl RunOptions {
    /// Sets up the threads and the device.
    pub fn apply(&self, world: &mut World) -> Result<(), Problem> {
        self.device.probe().map_err(inoculate_local::problem)?;
        world.get_resource_or_init::<LocalModels>().device = self.device;
        if let Some(threads) = self.threads.map(usize::from) {
            ComputeTaskPool::get_or_init(|| TaskPoolBuilder::new().num_threads(threads).build());
            inoculate_local::use_threads(threads);
        }
        if let Some(episodes) = self.concurrency {
            world.insert_resource(Concurrency(episodes.get()));
        }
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
        let numbered = |number: usize| Path::new("runs").join(format!("{name}-{command}-{number}"));
        let default = || {
            let taken = (1..).take_while(|&number| numbered(number).exists()).count();
            numbered(if self.resume { taken.max(1) } else { taken + 1 })
        };
        let folder = self.out.clone().unwrap_or_else(default);
        if self.resume && !folder.exists() {
            terminal::note(format!("There is no run in {}, so a new one begins", folder.display()));
        }
        RunFolder::check(&folder, self.resume).map(|()| folder)
    }
}
