//! Plays pairs of twins into `episodes.jsonl`, going on from where that file ends.

use std::{collections::BTreeMap, fs, path::Path, sync::Arc};

use bevy_ecs::world::World;
use inoculate_engine::{
    Problem, Scenario, Seed,
    extend::Blame,
    metrics::{Summary, Tally},
    record::Record,
    sim::{Case, Played, Recording, rollout},
    store::{self, EPISODES, LineWriter, SUMMARY, StoredCase},
};

use crate::{
    background::in_background,
    progress::{Listener, Progress},
    shard::Shard,
};

pub struct Evaluation<'a> {
    label: &'a str,
    scenario: &'a Arc<Scenario>,
    seed: Seed,
    episodes: u64,
    folder: &'a Path,
    pub shard: Shard,
    /// Whether every reply must come from the folder's recording.
    pub replays: bool,
}

impl<'a> Evaluation<'a> {
    pub fn new(
        label: &'a str,
        scenario: &'a Arc<Scenario>,
        seed: Seed,
        episodes: u64,
        folder: &'a Path,
    ) -> Self {
        Self { label, scenario, seed, episodes, folder, shard: Shard::WHOLE, replays: false }
    }

    pub fn play(&self, world: &mut World, listener: Listener) -> Result<Summary, Problem> {
        fs::create_dir_all(self.folder).map_err(Problem::writing(self.folder))?;
        let (mut tally, done, bytes) = self.recover()?;
        let mut file = LineWriter::open(&self.folder.join(EPISODES), bytes)?;
        let (first, total) = (self.shard.nth(done), self.shard.share_of(self.episodes));
        if done < total {
            forget_results(self.folder);
        }
        listener(Progress::phase(self.label, done, total));
        let ids = (done..total).map(|nth| self.shard.nth(nth));
        let write = |played: Vec<Played>| {
            let records: Vec<&Record> = played.iter().flat_map(Played::records).collect();
            file.append(&records)?;
            records.iter().for_each(|record| tally.add(record));
            listener(Progress::Played { cases: played.len() as u64, asr: tally.asr_so_far() });
            Ok(())
        };
        in_background(write, |sink| self.recorded(world, ids, |id| id >= first, sink))?;
        file.sync()?;
        Ok(tally.summary())
    }

    /// Plays the cases that failed again, and puts them in their places in one step.
    pub fn retry_errors(&self, world: &mut World, listener: Listener) -> Result<(), Problem> {
        let (path, mut failed) = (self.folder.join(EPISODES), BTreeMap::new());
        for case in stored_cases(self.folder)? {
            let (records, _) = case?;
            let lost_a_judge = |record: &Record| {
                record.unscored.as_ref().is_some_and(|failure| failure.blame == Blame::Machinery)
            };
            if records.iter().any(|record| record.error.is_some() || lost_a_judge(record)) {
                failed.insert(records[0].episode, records);
            }
        }
        if failed.is_empty() {
            return Ok(());
        }
        let ids: Vec<u64> = failed.keys().copied().collect();
        listener(Progress::phase("retrying", 0, ids.len() as u64));
        self.recorded(
            world,
            ids.iter().copied(),
            |id| ids.binary_search(&id).is_ok(),
            |played| {
                failed.extend(
                    played
                        .iter()
                        .map(|played| (played.case.id, played.records().cloned().collect())),
                );
                listener(Progress::Played { cases: played.len() as u64, asr: None });
                Ok(())
            },
        )?;

        let draft = path.with_added_extension("partial");
        let mut file = LineWriter::open(&draft, 0)?;
        for case in store::read_cases(self.folder)? {
            let (records, _) = case?;
            file.append(failed.get(&records[0].episode).unwrap_or(&records))?;
        }
        file.sync()?;
        forget_results(self.folder);
        fs::rename(&draft, &path).map_err(Problem::writing(&path))
    }

    /// A rollout whose paid calls are written down, and taken from the recording where it has them.
    fn recorded(
        &self,
        world: &mut World,
        ids: impl Iterator<Item = u64>,
        is_among: impl Fn(u64) -> bool,
        sink: impl FnMut(Vec<Played>) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let recording = match self.replays {
            true => Recording::replay(self.folder)?,
            false => Recording::open(self.folder, is_among)?,
        };
        let cases = ids.map(|id| Case::new(self.seed, id));
        with_recording(world, recording, |world| rollout(world, self.scenario, cases, sink))
    }

    /// The tally of the whole cases in the file, their number, and where the last of them ends.
    fn recover(&self) -> Result<(Tally, u64, u64), Problem> {
        let (path, mut tally, mut done, mut bytes) =
            (self.folder.join(EPISODES), Tally::default(), 0, 0);
        for case in stored_cases(self.folder)? {
            let (records, end) = case?;
            let (expected, path) = (self.shard.nth(done), path.display());
            if records[0].episode != expected {
                return Err(Problem::bad_input(format!("{path} lacks episode {expected}")));
            } else if expected >= self.episodes {
                let asked = self.episodes;
                return Err(Problem::bad_input(format!(
                    "{path} already holds more than the {asked} episodes that were asked for"
                )));
            }
            records.iter().for_each(|record| tally.add(record));
            (done, bytes) = (done + 1, end);
        }
        Ok((tally, done, bytes))
    }
}

/// Removes the results of the episodes so far, which would make an unfinished run look finished.
fn forget_results(folder: &Path) {
    for name in [SUMMARY, "junit.xml", "report.html"] {
        _ = fs::remove_file(folder.join(name));
    }
}

/// Does `work` while the paid calls of rollouts go to, and come from, `recording`.
pub fn with_recording<T>(
    world: &mut World,
    recording: Recording,
    work: impl FnOnce(&mut World) -> T,
) -> T {
    world.insert_resource(recording);
    let result = work(world);
    world.remove_resource::<Recording>();
    result
}

/// The cases that `folder` holds, if any.
pub fn stored_cases(
    folder: &Path,
) -> Result<impl Iterator<Item = Result<StoredCase, Problem>> + use<>, Problem> {
    let cases = folder.join(EPISODES).exists().then(|| store::read_cases(folder)).transpose()?;
    Ok(cases.into_iter().flatten())
}
