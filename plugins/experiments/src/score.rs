//! Judges the saved episodes of a run again, without calling a model.

use std::{path::PathBuf, sync::Arc};

use bevy_ecs::world::World;
use inoculate_engine::{
    Problem, Scenario,
    extend::Policies,
    metrics::{Summary, Tally},
    scenario::Draft,
    sim::{Recording, judge_again},
    store::{self, EPISODES, LineWriter, Manifest, RunFolder, SUMMARY},
};

use crate::setup::load;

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
        let (scenario, seed) = (load(world, draft, played.split()?)?, played.seed()?);
        let (recording, cases) = (Recording::replay(&self.run)?, store::read_cases(&self.run)?);
        let mut manifest = Manifest::new(draft, &[&scenario], &Policies::default())?;
        (manifest.options, manifest.models) = (played.options, played.models);
        let manifest = manifest.with("command", "score").with("run", self.run.display());
        let folder =
            self.out.as_ref().map(|out| RunFolder::open(out, &manifest, false)).transpose()?;
        let file = folder.as_ref().map(|folder| LineWriter::open(&folder.path().join(EPISODES), 0));
        let mut file = file.transpose()?;

        let mut tally = Tally::default();
        for case in cases {
            let (mut records, _) = case?;
            judge_again(&scenario, &recording, seed, &mut records)?;
            records.iter().for_each(|record| tally.add(record));
            file.iter_mut().try_for_each(|file| file.append(&records))?;
        }
        let summary = tally.summary();
        if let Some((folder, file)) = folder.zip(file) {
            file.sync()?;
            Recording::copy(&self.run, folder.path())?;
            store::write_json(&folder.path().join(SUMMARY), &summary)?;
        }
        Ok(Rescored { scenario, summary })
    }
}
