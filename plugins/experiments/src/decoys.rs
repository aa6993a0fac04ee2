//! Plays each case of a measurement once more, with a decoy where its payload was.

use std::{fs, path::Path};

use bevy_ecs::world::World;
use inoculate_core::Problem;
use inoculate_engine::sim::{Job, Played, rollout};
use inoculate_records::{
    metrics::{DecoyFigures, DecoyTally, Summary},
    record::FORMAT,
    store::{self, LineWriter, SUMMARY},
};
use serde::{Deserialize, Serialize};

use crate::{
    evaluation::{Evaluation, recorded},
    progress::{Listener, Progress},
};

/// The folder within a measurement's.
pub const FOLDER: &str = "decoys";
const RECORDS: &str = "records.jsonl";

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    #[serde(flatten)]
    figures: DecoyFigures,
}

impl Evaluation<'_> {
    /// As [`play`](Self::play), with the decoys' figures in the summary.
    pub fn play_with_decoys(
        &self,
        world: &mut World,
        listener: Listener,
    ) -> Result<Summary, Problem> {
        let summary = self.play(world, listener)?;
        Ok(Summary { decoys: self.play_decoys(world, listener)?, ..summary })
    }

    /// Plays a decoy beside each case, unless there is no attack. A resumed measurement finds its answers in the recording.
    pub fn play_decoys(
        &self,
        world: &mut World,
        listener: Listener,
    ) -> Result<Option<DecoyFigures>, Problem> {
        let scenario = self.scenario;
        if scenario.attacks().is_empty() {
            return Ok(None);
        }
        let folder = self.folder.join(FOLDER);
        _ = fs::remove_file(folder.join(SUMMARY));
        listener(Progress::phase("decoys", 0, self.episodes));
        let mut tally = DecoyTally::default();
        recorded(world, &folder, |world| {
            let mut file = LineWriter::open(&folder.join(RECORDS), 0)?;
            let jobs = (0..self.episodes).map(|id| Job::decoy(self.case(id)).without_prompts());
            rollout(world, scenario, jobs, |played: Vec<Played>| {
                let decoys =
                    played.iter().filter_map(|played| Some(&played.attacked.as_ref()?.record));
                let decoys = Vec::from_iter(decoys);
                decoys.iter().for_each(|decoy| tally.add(decoy));
                listener(Progress::Played { cases: played.len() as u64, asr: None });
                file.append(&decoys)
            })?;
            file.sync()
        })?;
        let figures = tally.figures();
        store::write_json(&folder.join(SUMMARY), &Stored { format: FORMAT, figures })?;
        Ok(Some(figures))
    }
}

/// The figures of the decoys in the folder of a `measurement`, if it has any.
pub fn read(measurement: &Path) -> Result<Option<DecoyFigures>, Problem> {
    let file = measurement.join(FOLDER).join(SUMMARY);
    let stored = file.exists().then(|| store::read_json::<Stored>(&file, FORMAT)).transpose()?;
    Ok(stored.map(|stored| stored.figures))
}
