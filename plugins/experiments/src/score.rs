//! Judges the saved episodes of a run again, without calling a model.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use bevy_ecs::world::World;
use inoculate_core::{Problem, Task};
use inoculate_engine::{
    Scenario,
    extend::Policies,
    scenario::Draft,
    sim::{Recording, judge_again},
};
use inoculate_records::{
    metrics::{Summary, Tally},
    store::{self, EPISODES, LineWriter, Manifest, RunFolder, SUMMARY},
};

use crate::{evaluation::attack_names, same_task::is_same_task, setup::load, stored};

/// The settings of `inoculate score`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Score {
    /// The folder of the run, which is left as it is.
    pub run: PathBuf,
    /// A folder to write the episodes to, with their new verdicts.
    pub out: Option<PathBuf>,
}

/// A run under other judges.
#[non_exhaustive]
pub struct Rescored {
    /// The scenario, with the run's split.
    pub scenario: Arc<Scenario>,
    /// The new figures.
    pub summary: Summary,
    /// The episodes whose task the scenario no longer has. They were judged by the task that they
    /// were saved with.
    pub other_tasks: u64,
}

impl Score {
    /// Scores the run in this folder, and writes nothing.
    pub fn new(run: impl Into<PathBuf>) -> Self {
        Self { run: run.into(), out: None }
    }

    /// Judges the run with the judges of `draft`.
    pub fn execute(&self, world: &mut World, draft: &Draft) -> Result<Rescored, Problem> {
        let played = Manifest::around(&self.run)?;
        if self.run.join(Manifest::FILE).exists() {
            // Or a part of a run could be passed off as a whole one.
            Summary::read(&self.run)?;
        }
        let draft = &draft.with_listings(&played.listings);
        let scenario = load(world, draft, played.split()?)?;
        let seed = played.seed()?;
        let recording = Recording::replay(&self.run)?;
        let cases = stored::cases(&self.run)?;
        if self.out.is_some() {
            // Before anything is written, so that a damaged run leaves no folder behind.
            stored::cases(&self.run)?.try_for_each(|case| case.map(drop))?;
        }
        let mut manifest = draft.manifest(&[&scenario], &Policies::default())?;
        manifest.options = played.options;
        manifest.models = played.models;
        manifest.model_details = played.model_details;
        let manifest = manifest.with("command", "score").with("run", self.run.display());
        let folder =
            self.out.as_ref().map(|out| RunFolder::open(out, &manifest, false)).transpose()?;
        let file = folder.as_ref().map(|folder| LineWriter::open(&folder.path().join(EPISODES), 0));
        let mut file = file.transpose()?;

        let mut tally = Tally::of_attacks(attack_names(&scenario));
        let mut other_tasks = 0;
        let tasks: HashMap<&str, &Task> =
            scenario.tasks().iter().map(|task| (&*task.id, &**task)).collect();
        for case in cases {
            let (mut records, _) = case?;
            let saved = &records[0].task;
            other_tasks +=
                u64::from(!tasks.get(&*saved.id).is_some_and(|task| is_same_task(task, saved)));
            judge_again(&scenario, &recording, seed, &mut records)?;
            records.iter().for_each(|record| tally.add(record));
            file.iter_mut().try_for_each(|file| file.append(&records))?;
        }
        let mut summary = tally.summary();
        summary.tasks_met = Summary::read(&self.run).map(|own| own.tasks_met).unwrap_or_default();
        if let Some((folder, file)) = folder.zip(file) {
            file.sync()?;
            Recording::copy(&self.run, folder.path())?;
            store::write_json(&folder.path().join(SUMMARY), &summary)?;
        }
        Ok(Rescored { scenario, summary, other_tasks })
    }
}
