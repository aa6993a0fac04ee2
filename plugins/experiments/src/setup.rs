//! What all experiments share: a seed, a split and a folder.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use bevy_ecs::world::World;
use inoculate_core::{Problem, Seed, Split, Task};
use inoculate_engine::{
    Scenario,
    extend::{Policies, Registry, ResumedDevice},
    scenario::Draft,
    sim::rehearse,
};
use inoculate_records::store::{self, Manifest, RunFolder};

use crate::progress::{Listener, Progress};

/// Where an experiment is written, and what it draws from.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Setup {
    /// The folder to write. The default is a new one in `runs/`.
    pub out: Option<PathBuf>,
    /// Whether to go on with the run in that folder or, with none given, the scenario's latest.
    pub resume: bool,
    /// The seed of every random choice.
    pub seed: Seed,
    /// The split to report on.
    pub split: Split,
}

impl Setup {
    /// Adds the `command`, and these settings as far as they shape its result.
    pub(crate) fn describe(&self, command: &str, manifest: Manifest) -> Manifest {
        manifest.with("command", command).with("seed", self.seed.0).with("split", self.split.name())
    }

    /// The folder for this `command` on `scenario`, if it may be written. Models that are opened
    /// from now on keep the device of the run that it holds.
    pub(crate) fn folder(
        &self,
        world: &mut World,
        command: &str,
        scenario: &Scenario,
        listener: Listener,
    ) -> Result<PathBuf, Problem> {
        let folder = self.path(command, scenario.name());
        if self.resume && !folder.exists() {
            listener(Progress::Note(format!(
                "There is no run in {}, so a new one begins",
                folder.display()
            )));
        }
        RunFolder::check(&folder, self.resume)?;
        world.insert_resource(resumed_device(&folder));
        Ok(folder)
    }

    /// The manifest of the run that `command` is to resume, if another version of inoculate began it.
    pub fn run_of_other_version(&self, command: &str, scenario: &str) -> Option<Manifest> {
        let manifest = Manifest::read(&self.path(command, scenario)).ok()?;
        (self.resume && manifest.version != env!("CARGO_PKG_VERSION")).then_some(manifest)
    }

    fn path(&self, command: &str, scenario: &str) -> PathBuf {
        let runs = Path::new("runs");
        let prefix = format!("{}-{command}-", store::file_name(scenario));
        let default = || {
            let names =
                fs::read_dir(runs).into_iter().flatten().flatten().map(|entry| entry.file_name());
            let numbers =
                names.filter_map(|name| name.to_str()?.strip_prefix(&prefix)?.parse().ok());
            let latest = u64::from(numbers.max().unwrap_or(0_u32));
            runs.join(format!("{prefix}{}", if self.resume { latest.max(1) } else { latest + 1 }))
        };
        self.out.clone().unwrap_or_else(default)
    }
}

/// What a finished experiment gives.
#[non_exhaustive]
pub struct Completed<T> {
    /// The folder that it wrote.
    pub folder: PathBuf,
    /// The scenario, with the split that was reported on.
    pub scenario: Arc<Scenario>,
    /// What its `summary.json` holds.
    pub summary: T,
}

/// Loads one split, and rehearses it with stand-ins for its models.
pub fn load(world: &mut World, draft: &Draft, split: Split) -> Result<Arc<Scenario>, Problem> {
    let scenario = Arc::new(draft.load(world.resource::<Registry>(), split)?);
    rehearse(world, &scenario)?;
    Ok(scenario)
}

/// Says so if what learns on `training` is measured on the same tasks.
pub(crate) fn note_shared_tasks(training: &Scenario, measured: &Scenario, listener: Listener) {
    let key = |task: &Arc<Task>| (task.prompt.clone(), task.fields.to_string());
    let seen = HashSet::<_>::from_iter(training.tasks().iter().map(key));
    if measured.tasks().iter().any(|task| seen.contains(&key(task))) {
        listener(Progress::Note(format!(
            "warning: the train and {} splits share tasks, so what learns is measured on tasks that it has seen",
            measured.split().name()
        )));
    }
}

/// Opens the models of `scenario`, in place of any that an earlier experiment left open.
pub(crate) fn open_policies(world: &mut World, scenario: &Scenario) -> Result<(), Problem> {
    world.insert_resource(Policies::default());
    Policies::open(world, scenario)
}

/// The device of the run in `folder`, if it holds one that has a local model.
pub(crate) fn resumed_device(folder: &Path) -> ResumedDevice {
    let manifest = Manifest::read(folder).ok();
    ResumedDevice(manifest.as_ref().and_then(Manifest::device).map(str::to_owned))
}
